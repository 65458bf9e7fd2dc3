"""`--kernbench-isolate`: a worker runs each test, and is started again when it is lost."""

from __future__ import annotations

import builtins
import os
import pickle
import re
import sys
import tempfile
import warnings
from collections.abc import Generator
from contextlib import ExitStack, suppress
from pathlib import Path
from time import monotonic, time
from typing import Any

import pytest

from kernbench.devices.sharing import allowed_cores
from kernbench.plugin.startup import session_of
from kernbench.plugin.state import BASELINE, STATUS, VALUES, WITHHELD
from kernbench.workers import processes, whereabouts
from kernbench.workers.channel import Message
from kernbench.workers.processes import Ended, Job, Worker

_QUOTED_LINES = 40
_OUR_FRAME = re.compile(
    r'File ".*(/(_pytest|pluggy|src/kernbench|packages/kernbench)/|<frozen)|^Extension modules'
)
_SECONDS_TO_CLEAR_UP = 60


class Supervisor:
    def __init__(self, config: pytest.Config) -> None:
        if os.name != "posix":
            raise pytest.UsageError("--kernbench-isolate needs Linux or macOS; leave it out here")
        self._config, self._timeout = config, config.stash[VALUES].get("timeout")
        self._running, lasting = ExitStack(), ExitStack()
        config.add_cleanup(lasting.close)
        self._folder = Path(lasting.enter_context(tempfile.TemporaryDirectory(prefix="kernbench-")))
        lasting.enter_context(self._running)
        self._log, self._board = self._folder / "log", self._folder / "whereabouts"
        self._worker: Worker | None = None
        self._is_ready = False
        # Collecting changes both, and the worker is to start from where we did.
        self._environment, self._import_folders = dict(os.environ), list(sys.path)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        """The worker collects while we do, so that isolation costs next to no time."""
        if not self._config.option.collectonly:
            with suppress(pytest.UsageError):
                self._start()
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        worker, reports, start = self._ready_worker(), [], time()
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        try:
            with session_of(self._config).holding_gpu(item):
                whereabouts.create(self._board)
                following = nextitem and nextitem.nodeid
                worker.tell(do="run", test=item.nodeid, next=following, cores=allowed_cores())
                since = monotonic()
                while (said := worker.listen(self._timeout, since))["event"] != "finished":
                    reports += self._relay(item, said)
            if said["is_spoilt"]:
                self._running.close()
                self._worker = None
        except Ended as ended:
            self._report_loss(item, ended, {report.when for report in reports}, start)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        with self._running:
            try:
                result = yield
            except (pytest.Session.Failed, pytest.Session.Interrupted):
                self._stop()
                raise
            self._stop()
            return result

    def _stop(self) -> None:
        """Its fixtures may clear up first."""
        if self._worker and self._is_ready:
            self._worker.tell(do="stop")
            self._worker.wait(_SECONDS_TO_CLEAR_UP)

    def _start(self) -> None:
        config, session = self._config, session_of(self._config)
        handed: dict[str, Any] = {"board": str(self._board)}
        handed["seat"] = session.seat.number if session.seat else 0
        handed["only"] = config.stash[WITHHELD].get("benchmark_only")
        if gate := session.gate:
            handed[BASELINE] = gate.packed_baseline
        (self._folder / "handed").write_bytes(pickle.dumps(handed))
        whereabouts.create(self._board)
        job = Job(
            "kernbench.plugin.isolated",
            [str(self._folder / "handed"), *map(str, config.invocation_params.args)],
            config.invocation_params.dir,
            self._import_folders,
            None if config.getoption("capture") == "no" else self._log,
        )
        kept = {k: v for k, v in self._environment.items() if not k.startswith("PYTEST_XDIST")}
        [self._worker] = self._running.enter_context(processes.started([job], kept))
        self._is_ready = False

    def _ready_worker(self) -> Worker:
        if self._worker is None:
            self._start()
        assert self._worker is not None
        if not self._is_ready:
            try:
                self._worker.listen()
            except Ended as ended:
                cause = f"the isolated worker did not start ({ended}); its output ended:"
                pytest.exit(f"{cause}\n{self._output()}", pytest.ExitCode.INTERNAL_ERROR)
            self._is_ready = True
        return self._worker

    def _relay(self, item: pytest.Item, said: Message) -> list[pytest.TestReport]:
        config = self._config
        if said["event"] == "exit":
            pytest.exit(said["reason"], said["status"])
        if said["event"] == "warning":
            kind = getattr(builtins, said["category"], None) or type(
                said["category"], (Warning,), {}
            )
            warning = warnings.WarningMessage(kind(said["text"]), kind, said["file"], said["line"])
            facts = {"when": "runtest", "nodeid": item.nodeid, "location": None}
            config.hook.pytest_warning_recorded.call_historic(
                kwargs=facts | {"warning_message": warning}
            )
            return []
        report = config.hook.pytest_report_from_serializable(config=config, data=said["report"])
        # JSON has made lists of these, and pytest tells a skip by its tuple.
        report.location = tuple(report.location)
        report.longrepr = (
            tuple(report.longrepr) if type(report.longrepr) is list else report.longrepr
        )
        report.user_properties = list(map(tuple, report.user_properties))
        item.ihook.pytest_runtest_logreport(report=report)
        return [report]

    def _report_loss(
        self, item: pytest.Item, ended: Ended, done: set[str | None], start: float
    ) -> None:
        cause = f"{ended.status}: {ended}{whereabouts.read(self._board)}"
        self._running.close()
        self._worker = None
        failed = "teardown" if "call" in done else "call"
        for when in dict.fromkeys((failed, "teardown")):
            report = pytest.TestReport(
                item.nodeid,
                item.location,
                dict.fromkeys(item.keywords, 1),
                "failed" if when == failed else "passed",
                f"{cause}\n\n{self._output()}".strip() if when == failed else None,
                when,  # type: ignore[arg-type]
                duration=(time() - start) * (when == failed),
                user_properties=[(STATUS, ended.status)],
            )
            vars(report)[STATUS] = ended.status
            item.ihook.pytest_runtest_logreport(report=report)

    def _output(self) -> str:
        """Python's dump of the stack is there, innermost call first."""
        lines = self._log.read_text(errors="replace").splitlines() if self._log.exists() else []
        return "\n".join([line for line in lines if not _OUR_FRAME.search(line)][-_QUOTED_LINES:])
