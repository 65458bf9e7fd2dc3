"""`--kernbench-isolate`: a worker runs each test, and is started again when it is lost."""

from __future__ import annotations

import builtins
import os
import warnings
from collections.abc import Generator
from time import monotonic, time
from typing import Any

import pytest

from kernbench.plugin.bridge import Bridge
from kernbench.plugin.delegate import Delegate
from kernbench.plugin.startup import session_of
from kernbench.plugin.stash_keys import BASELINE, OPTIONS, STATUS
from kernbench.support.limits import allowed_cores
from kernbench.workers import crash_context
from kernbench.workers.channel import Message
from kernbench.workers.processes import Ended, Worker


class Supervisor:
    def __init__(self, config: pytest.Config) -> None:
        if os.name != "posix":
            raise pytest.UsageError("--kernbench-isolate needs Linux or macOS; leave it out here")
        self._config, self._timeout = config, config.stash[OPTIONS].get("timeout")
        self._delegate = Delegate.for_isolation(config)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        """The worker collects while we do, so that isolation costs next to no time."""
        if not self._config.option.collectonly:
            try:
                self._start()
            except pytest.UsageError:
                # The session reports it at the end of collection.
                self._delegate.kill()
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        worker, reports, start = self._ready_worker(), [], time()
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        try:
            with session_of(self._config).holding_gpu(item):
                crash_context.create(self._delegate.board)
                following = nextitem and nextitem.nodeid
                worker.tell(do="run", test=item.nodeid, next=following, cores=allowed_cores())
                since = monotonic()
                while (said := worker.listen(self._timeout, since))["event"] != "finished":
                    if said["event"] == "counting":
                        # Valgrind's slowness is not the test's, and counting has its own limit.
                        said, since = worker.listen(), monotonic()
                    reports += self._relay(item, said)
            if said["is_spoilt"]:
                self._delegate.kill()
        except Ended as ended:
            self._report_loss(item, ended, {report.when for report in reports}, start)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            if self._delegate.is_started and Bridge.is_available(self._config):
                session_of(self._config).bridge.prepare_saving()
            return (yield)
        except KeyboardInterrupt:
            self._delegate.kill()
            raise
        finally:
            self._delegate.stop()

    def _start(self) -> None:
        session = session_of(self._config)
        handed: dict[str, Any] = {BASELINE: session.gate and session.gate.packed_baseline}
        if not self._delegate.is_started:
            self._delegate.start()
        self._delegate.begin(handed | {"seat": session.seat.local_rank if session.seat else 0})

    def _ready_worker(self) -> Worker:
        if not self._delegate.is_started:
            self._start()
        try:
            return self._delegate.ready()
        except Ended as ended:
            cause = f"the isolated worker did not start ({ended}); its output ended:"
            pytest.exit(f"{cause}\n{self._delegate.output()}", pytest.ExitCode.INTERNAL_ERROR)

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
        cause = f"{ended.status}: {ended}{crash_context.read(self._delegate.board)}"
        self._delegate.kill()
        failed = "teardown" if "call" in done else "call"
        for when in dict.fromkeys((failed, "teardown")):
            report = pytest.TestReport(
                item.nodeid,
                item.location,
                dict.fromkeys(item.keywords, 1),
                "failed" if when == failed else "passed",
                f"{cause}\n\n{self._delegate.output()}".strip() if when == failed else None,
                when,  # type: ignore[arg-type]
                duration=(time() - start) * (when == failed),
                user_properties=[(STATUS, ended.status)],
            )
            vars(report)[STATUS] = ended.status
            item.ihook.pytest_runtest_logreport(report=report)
