"""The controller's handle on a pair of workers, one for each side."""

from __future__ import annotations

import json
import os
import select
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from kernbench.ab.side import CannotJudge, Side, environment
from kernbench.workers import launcher
from kernbench.workers.channel import PROTOCOL, Channel, Message
from kernbench.workers.launcher import Launch

_SECONDS_TO_EXIT = 10


@contextmanager
def started(sides: Sequence[Side], hash_seed: int) -> Iterator[list[Worker]]:
    """The workers, and whatever they start, end with the block however that ends."""
    with ExitStack() as ours:
        with ExitStack() as theirs:
            workers, launches = zip(*(_connect(side, ours, theirs) for side in sides), strict=True)
            process = subprocess.Popen(
                # -P keeps the script's folder from coming before the checkout's import folders.
                [sys.executable, "-P", launcher.__file__, json.dumps(launches)],
                env=environment([], hash_seed),
                stdin=subprocess.DEVNULL,
                stdout=launches[0]["log"],
                stderr=subprocess.STDOUT,
                pass_fds=[each[key] for each in launches for key in ("channel", "log", "status")],
                start_new_session=True,
            )
            ours.callback(process.wait)
            ours.callback(process.terminate)
        yield list(workers)


def _connect(side: Side, ours: ExitStack, theirs: ExitStack) -> tuple[Worker, Launch]:
    our_end, their_end = socket.socketpair()
    status_reader, status_writer = os.pipe()
    ours.callback(os.close, status_reader)
    theirs.callback(os.close, status_writer)
    worker = Worker(side, ours.enter_context(closing(Channel(our_end))), status_reader)
    return worker, Launch(
        module="kernbench.ab.worker",
        channel=theirs.enter_context(their_end).fileno(),
        status=status_writer,
        log=theirs.enter_context(side.log.open("wb")).fileno(),
        folder=str(side.checkout.folder),
        import_folders=side.import_folders(),
        arguments=side.worker_arguments(),
    )


class Worker:
    def __init__(self, side: Side, channel: Channel, status_pipe: int) -> None:
        self.side, self._channel, self._status_pipe = side, channel, status_pipe
        self.state: Message = {}
        """Its latest event: waiting in a call, or finished with a test."""

    def tell(self, **order: Any) -> None:
        with suppress(ConnectionError):
            self._channel.send(**order)

    def listen(self) -> Message:
        try:
            message = self._channel.receive()
        except ConnectionError:
            raise self.side.failure(f"pytest ended with status {self.wait()}") from None
        if message["event"] == "foreign":
            raise CannotJudge(
                f"{self.side.name} loaded {message['what']}, which is not its own copy, so the two "
                "sides could not differ; name the folder that holds the package with "
                "--import-path, and build compiled parts in place with --build"
            )
        if message.get("protocol", PROTOCOL) != PROTOCOL:
            raise CannotJudge(f"{self.side.name} holds a kernbench that this one cannot talk to")
        if message["event"] != "reply":
            self.state = message
        return message

    def ask(self, **order: Any) -> Message:
        self.tell(**order)
        return self.listen()

    def wait(self) -> str:
        """Its exit status, once the process has ended."""
        ended, _, _ = select.select([self._status_pipe], [], [], _SECONDS_TO_EXIT)
        return (ended and os.read(self._status_pipe, 16).decode()) or "unknown"
