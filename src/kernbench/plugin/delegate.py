"""A second pytest process with this one's command line, which runs the tests that it is told to."""

from __future__ import annotations

import os
import pickle
import re
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from kernbench.workers import crash_context, processes
from kernbench.workers.processes import Job, Worker

_MODULE = "kernbench.plugin.isolated"
_QUOTED_LINES = 40
_OUR_FRAME = re.compile(
    r'File ".*(/(_pytest|pluggy|src/kernbench|packages/kernbench)/|<frozen)|^Extension modules'
)
_SECONDS_TO_CLEAR_UP = 60
_FOR_ISOLATION = pytest.StashKey["Delegate"]()


class Delegate:
    """To be made before collection, which changes the environment and the import path."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._running, lasting = ExitStack(), ExitStack()
        config.add_cleanup(lasting.close)
        self.folder = Path(lasting.enter_context(tempfile.TemporaryDirectory(prefix="kernbench-")))
        lasting.enter_context(self._running)
        self.board, self._log = self.folder / "whereabouts", self.folder / "log"
        self._handed = self.folder / "handed"
        self._environment = {
            k: v for k, v in os.environ.items() if not k.startswith("PYTEST_XDIST")
        }
        self._import_folders = list(sys.path)
        self._worker: Worker | None = None
        self._is_ready = False

    @classmethod
    def for_isolation(cls, config: pytest.Config) -> Delegate:
        if _FOR_ISOLATION not in config.stash:
            config.stash[_FOR_ISOLATION] = cls(config)
        return config.stash[_FOR_ISOLATION]

    @property
    def is_started(self) -> bool:
        return self._worker is not None

    def start(
        self, runner: Sequence[str] = (), environment: Mapping[str, str] | None = None
    ) -> None:
        """It loads pytest and kernbench, and waits for `begin` before it runs the user's code.

        `runner` is the command of a program that is to run Python. Its output is never shown.
        """
        config = self._config
        arguments = [str(self._handed), *map(str, config.invocation_params.args)]
        log = None if config.known_args_namespace.capture == "no" and not runner else self._log
        job = Job(
            _MODULE, arguments, config.invocation_params.dir, self._import_folders, log, runner
        )
        started = processes.started([job], self._environment | dict(environment or {}))
        [self._worker], self._is_ready = self._running.enter_context(started), False

    def begin(self, handed: Mapping[str, Any]) -> None:
        assert self._worker is not None
        self._handed.write_bytes(pickle.dumps({**handed, "board": str(self.board)}))
        crash_context.create(self.board)
        self._worker.tell(do="begin")

    def ready(self) -> Worker:
        """Waits until it has collected its tests. Raises Ended if it never does."""
        assert self._worker is not None
        if not self._is_ready:
            self._worker.listen()
            self._is_ready = True
        return self._worker

    def stop(self) -> None:
        """Its fixtures may clear up first."""
        if self._worker and self._is_ready:
            self._worker.tell(do="stop")
            self._worker.wait(_SECONDS_TO_CLEAR_UP)
        self.kill()

    def kill(self) -> None:
        self._running.close()
        self._worker = None

    def output(self) -> str:
        """After a crash, Python's dump of the stack is there, innermost call first."""
        lines = self._log.read_text(errors="replace").splitlines() if self._log.exists() else []
        return "\n".join([line for line in lines if not _OUR_FRAME.search(line)][-_QUOTED_LINES:])
