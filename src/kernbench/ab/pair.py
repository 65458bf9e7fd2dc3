"""The controller's handle on a pair of workers, one for each side."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from kernbench.ab.side import CannotJudge, Side, environment
from kernbench.workers import crash_context, processes
from kernbench.workers.channel import PROTOCOL, Message
from kernbench.workers.processes import Ended, Worker


class SideLost(Exception):
    """A side crashed or hung."""

    def __init__(self, side: Side, ended: Ended) -> None:
        super().__init__(f"{ended.status}: {ended}{crash_context.read(side.board)}")
        self.side = side


@contextmanager
def started(sides: Sequence[Side], hash_seed: int) -> Iterator[list[SideWorker]]:
    for side in sides:
        crash_context.create(side.board)
    jobs = [side.job("kernbench.ab.worker", side.worker_arguments()) for side in sides]
    with processes.started(jobs, environment(hash_seed)) as workers:
        yield list(map(SideWorker, sides, workers))


class SideWorker:
    def __init__(self, side: Side, worker: Worker) -> None:
        self.side, self._worker = side, worker
        self.tell, self.wait = worker.tell, worker.wait
        self.state: Message = {}
        """Its latest event: waiting in a call, or finished with a test."""

    def listen(self) -> Message:
        try:
            # Starting and collecting may take as long as they like.
            message = self._worker.listen(self.side.timeout if self.state else None)
        except Ended as ended:
            if not self.state:
                raise self.side.failure(f"pytest ended before its tests: {ended}") from None
            raise SideLost(self.side, ended) from None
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
