"""The controller's handle on one side's processes."""

from __future__ import annotations

import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernbench.ab import provenance
from kernbench.ab.channel import PROTOCOL, Channel, Message
from kernbench.ab.checkouts import Checkout
from kernbench.errors import KernbenchError

_QUOTED_LINES = 25


class CannotJudge(KernbenchError):
    """A side cannot be built, started or trusted."""


@dataclass(frozen=True)
class Side:
    checkout: Checkout
    other: Checkout
    pytest_arguments: Sequence[str]
    import_paths: Sequence[str]

    @property
    def name(self) -> str:
        return self.checkout.side

    def build(self, command: str) -> None:
        with self._process(command, shell=True) as process:
            if process.wait():
                raise self.failure(f"the build command failed with status {process.returncode}")

    @contextmanager
    def worker(self, hash_seed: int) -> Iterator[Worker]:
        checkout, other = self.checkout, self.other
        folders = json.dumps(list(map(str, (checkout.root, other.root, *self._origins))))
        ours, theirs = socket.socketpair()
        # -P keeps the current folder from coming before the checkout's own import folders.
        command = [sys.executable, "-P", "-m", "kernbench.ab.worker", str(theirs.fileno()), folders]
        command += map(self._in_checkout, self.pytest_arguments)
        channel = Channel(ours)
        try:
            with self._process(command, hash_seed, pass_fds=[theirs.fileno()]) as process:
                theirs.close()
                yield Worker(self, channel, process)
        finally:
            theirs.close()
            channel.close()

    def failure(self, what: str) -> CannotJudge:
        lines = self._log.read_text(errors="replace").strip().splitlines()[-_QUOTED_LINES:]
        return CannotJudge("\n  ".join([f"{self.name}: {what}; its output ended:", *lines]))

    @property
    def _log(self) -> Path:
        return self.checkout.root.with_suffix(".log")

    @property
    def _origins(self) -> list[Path]:
        return [self.checkout.origin, self.other.origin]

    def _in_checkout(self, argument: str) -> str:
        """An absolute path into either of the user's folders means this side's copy."""
        option, equals, value = (
            argument.rpartition("=") if argument[:2] == "--" else ("", "", argument)
        )
        for origin in self._origins:
            if Path(value).is_relative_to(origin):
                return f"{option}{equals}{self.checkout.root / Path(value).relative_to(origin)}"
        return argument

    @contextmanager
    def _process(
        self, command: str | list[str], hash_seed: int = 0, **options: Any
    ) -> Iterator[subprocess.Popen[bytes]]:
        """In a group of its own, which ends with the block however that ends."""
        folders = provenance.import_folders(self.checkout.root, self._origins, self.import_paths)
        inherited = (Path(p).resolve() for p in os.environ.get("PYTHONPATH", "").split(":") if p)
        env = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_XDIST")}
        env["PYTHONPATH"] = ":".join(map(str, [*folders, self.checkout.folder, *inherited]))
        env |= {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONHASHSEED": str(hash_seed)}
        with self._log.open("wb") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            options |= {"cwd": self.checkout.folder, "env": env, "start_new_session": True}
            process = subprocess.Popen(command, **streams, **options)  # type: ignore[call-overload]
        try:
            yield process
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


class Worker:
    def __init__(self, side: Side, channel: Channel, process: subprocess.Popen[bytes]) -> None:
        self.side, self._channel, self._process = side, channel, process
        self.state: Message = {}
        """Its latest event: waiting in a call, or finished with a test."""

    def tell(self, **order: Any) -> None:
        with suppress(ConnectionError):
            self._channel.send(**order)

    def listen(self) -> Message:
        try:
            message = self._channel.receive()
        except ConnectionError:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(10)
            raise self.side.failure(
                f"pytest ended with status {self._process.returncode}"
            ) from None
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

    def finish(self) -> None:
        """Let its fixtures clean up before the process is killed."""
        self.tell(do="stop")
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(10)
