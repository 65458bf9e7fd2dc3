"""Judging each candidate in a process of its own, forked from one that has imported PyTorch.

| the worker sends | the supervisor |
|---|---|
| `step` | starts the time limit anew |
| `turn`, with its GPU and the part of it that it needs | answers when it is the worker's turn |
| `finding`, with fields of the row | keeps them, even if the worker is then lost |
| `finished` | ends it |
"""

from __future__ import annotations

import os
import pickle
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from time import monotonic
from typing import Any

from kernbench.devices import sharing
from kernbench.devices.sharing import HardwareShare
from kernbench.errors import DeviceError, UsageError
from kernbench.problems import statuses
from kernbench.problems.task import Task
from kernbench.support.limits import allowed_cores
from kernbench.workers import processes
from kernbench.workers.processes import Job, Worker, WorkerLost

_WORKER = "kernbench.problems.worker"


class Supervisor(ExitStack):
    """Judges one task at a time. With a `share`, it takes turns with `others` on its host."""

    def __init__(self, share: HardwareShare | None = None, others: int = 0) -> None:
        super().__init__()
        self._share, self._others = share, others
        self._import_folders = [str(Path(folder).absolute()) for folder in sys.path]
        self._server: Worker | None = None
        self._unforkable: list[str] = []
        """Modules whose import starts CUDA, and which each worker must import for itself."""

    def judge(self, task: Task) -> dict[str, Any]:
        """Give the task's row. Raises `UsageError` if no candidate could be judged."""
        if refusal := task.candidate.refusal:
            return task.row(status=refusal[0], cause=refusal[1])
        self._ready_server()
        with ExitStack() as stack:
            if self._share:
                stack.enter_context(self._share.on_cores(task.options.threads, alone=True))
            start, found = monotonic(), self._attempt(task, is_alone=False)
            if found.pop("lacked_memory", False):
                found = self._attempt(task, is_alone=True)
        if found.pop("ends_run", False):
            raise UsageError(found["cause"])
        return task.row(**found, seconds=round(monotonic() - start, 2))

    def _attempt(self, task: Task, is_alone: bool) -> dict[str, Any]:
        found = dict[str, Any]()
        with ExitStack() as stack:
            folder = _temporary_folder(stack)
            (folder / "task").write_bytes(pickle.dumps(task))
            # The turn outlasts the worker, so that the next one finds the GPU's memory free.
            turn = stack.enter_context(ExitStack())
            worker = stack.enter_context(processes.forked(self._job(folder), self._ready_server()))
            worker.begin(
                folder / "crash-context",
                task=str(folder / "task"),
                cores=allowed_cores() if self._share else None,
                local_rank=self._share.local_rank if self._share else 0,
                others=self._others,
                is_alone=is_alone or not self._others,
            )
            try:
                while (message := worker.receive(task.options.timeout))["event"] != "finished":
                    found |= message.get("fields", {})
                    if message["event"] == "turn":
                        turn.close()
                        turn.enter_context(sharing.taking_turn(message["gpu"], message["part"]))
                        worker.send(do="go on")
            except WorkerLost as lost:
                output = processes.end_of(folder / "log").replace(f"{folder / 'work'}/", "")
                found = _after_loss(found, lost, output)
        found.pop("has_started", None)
        return found

    def _job(self, folder: Path) -> Job:
        (folder / "work").mkdir()
        # Candidates often give their extensions one name, and a killed build leaves its lock.
        own = {"TORCH_EXTENSIONS_DIR": str(folder / "extensions")}
        return Job(_WORKER, [], folder / "work", self._import_folders, folder / "log", (), own)

    def _ready_server(self) -> Worker:
        while self._server is None or self._server.wait(0) is not None:
            self.close()
            folder, module = _temporary_folder(self), f"{_WORKER}.warming"
            job = Job(module, self._unforkable, folder, self._import_folders, folder / "log")
            [server] = self.enter_context(processes.started([job], os.environ))
            server.begin(folder / "crash-context")
            try:
                culprit = server.receive()["started_cuda"]
            except WorkerLost as lost:
                said = processes.end_of(folder / "log")
                raise DeviceError(
                    f"PyTorch could not be loaded ({lost.cause}); check that it is installed. "
                    f"The output ended:\n{said}"
                ) from None
            self._unforkable += filter(None, [culprit])
            self._server = None if culprit else server
        return self._server


def _temporary_folder(stack: ExitStack) -> Path:
    made = tempfile.TemporaryDirectory(prefix="kernbench-", ignore_cleanup_errors=True)
    return Path(stack.enter_context(made))


def _after_loss(found: dict[str, Any], lost: WorkerLost, output: str) -> dict[str, Any]:
    """The fields of a lost worker's row. A failure that it found stands, and a pass does not."""
    if found.get("status") not in (None, statuses.OK):
        doubt = f"while its failure was looked into, it was lost: {lost}"
        return found | {"warnings": [*found.get("warnings", ()), doubt]}
    kept = {key: found.get(key) for key in ("workload", "weights", "device", "hardware")}
    cause = f"{str(lost).removeprefix(f'{lost.status}: ')}\n{output}".strip()
    if not found.get("has_started"):
        cause = f"the problem itself did not get through: {cause}"
        return kept | {"status": statuses.UNJUDGED, "cause": cause}
    return kept | {"status": lost.status, "cause": cause}
