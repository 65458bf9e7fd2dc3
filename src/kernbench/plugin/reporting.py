"""The part of a run that collects rows and concludes. Under xdist it is the controller's."""

from __future__ import annotations

from collections.abc import Callable, Generator
from itertools import combinations
from pathlib import Path
from typing import Any

import pytest
from _pytest.terminal import TerminalReporter

from kernbench.errors import LONGEST_CAUSE, KernbenchError, UsageError
from kernbench.plugin.bridge import Bridge
from kernbench.plugin.gate import Gate
from kernbench.plugin.keeping import first_few
from kernbench.plugin.progress import Progress
from kernbench.plugin.report_option import ReportOption
from kernbench.plugin.stash_keys import OPTIONS, ROWS, STATUS, inherited
from kernbench.regression.verdicts import CANNOT_JUDGE
from kernbench.report import table, terminal, verdict_files, verdict_views
from kernbench.report.text import Line
from kernbench.workers.processes import CRASHED, TIMEOUT

_REPORTING = pytest.StashKey["Reporting"]()


class Reporting:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self.bridge = Bridge(config)
        self._failures: dict[str, str] = {}
        self.gate = Gate.from_options(config, self.bridge, self._failures.keys())
        self._is_worker = inherited(config) is not None
        self._statuses: dict[str, str] = {}
        self._is_incomplete = False
        self._complaints: list[str] = []
        wanted = config.stash[OPTIONS].get("report") and not self._is_worker
        self._report = ReportOption(config, self.bridge) if wanted else None
        self._written: list[Path] = []
        _require_distinct_outputs(config)
        for destination in (
            () if self._is_worker or self.bridge.why_not_timing else self.bridge.destinations
        ):
            destination.require_usable()
        if self.bridge.lacks_run_to_compare and not self._is_worker:
            raise pytest.UsageError(
                "--benchmark-compare-fail has no run to compare with; "
                "save one with --benchmark-save=NAME, then add --benchmark-compare"
            )

    @classmethod
    def of(cls, config: pytest.Config) -> Reporting:
        if _REPORTING not in config.stash:
            try:
                reporting = config.stash[_REPORTING] = cls(config)
            except KernbenchError as error:
                raise pytest.UsageError(str(error)) from None
            progress = None if reporting._is_worker else Progress(config, reporting.bridge)
            for plugin in filter(None, (reporting, reporting.bridge, reporting.gate, progress)):
                config.pluginmanager.register(plugin)
        return config.stash[_REPORTING]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not self._is_worker and (packed := vars(report).pop(ROWS, None)):
            self.bridge.unpack_rows(packed)
        if report.failed and report.nodeid not in self._failures:
            crash = getattr(report.longrepr, "reprcrash", None)
            message = (crash.message if crash else str(report.longrepr)).strip()
            self._failures[report.nodeid] = message.partition("\n")[0][:LONGEST_CAUSE]
            # xdist and pytest-forked make the report themselves when a process is lost.
            was_lost = report.when not in ("setup", "call", "teardown")
            self._statuses[report.nodeid] = vars(report).get(
                STATUS, CRASHED if was_lost else "raised"
            )

    def pytest_runtest_logfinish(self) -> None:
        if self.bridge.destinations and not self._is_worker:
            marks = self._failure_marks(first_few(self._failures)) | {"incomplete": True}
            self.bridge.journal_rows(marks | {"gate": "failed"} if self.gate else marks)

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_sessionfinish")
    def pytest_sessionfinish_first(self, session: pytest.Session) -> Generator[None, None, None]:
        """Before pytest-benchmark saves."""
        cut_short = (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR)
        was_stopped = bool(session.shouldfail or session.exitstatus in cut_short)
        self._is_incomplete = was_stopped or _has_missed_tests(session)
        if self._statuses and not self._is_worker:
            self.bridge.save_without_rows(bool({CRASHED, TIMEOUT} & set(self._statuses.values())))
        yield

    @pytest.hookimpl(optionalhook=True, trylast=True)
    def pytest_benchmark_update_json(self, output_json: dict[str, Any]) -> None:
        """Without this, a run that lost rows to a wrong kernel would look clean."""
        marks = self._failure_marks(self._failed_without_a_time())
        if marks := marks | {"incomplete": True} if self._is_incomplete else marks:
            self.bridge.mark_run(output_json, marks, ())

    def _failure_marks(self, failures: dict[str, str]) -> dict[str, Any]:
        statuses = {test: self._statuses[test] for test in failures}
        return {"failures": failures, "statuses": statuses} if failures else {}

    def _failed_without_a_time(self) -> dict[str, str]:
        timed = {row.test for row in self.bridge.rows()} if self._failures else ()
        return {test: why for test, why in self._failures.items() if test not in timed}

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._is_worker:
            return
        self._complaints += [f"kernbench: {complaint}" for complaint in self.bridge.complaints]
        status = CANNOT_JUDGE if self._complaints else 0
        for name, cause in self.bridge.take_regressions():
            self._complaints.append(f"Performance has regressed: {name} - {cause}")
            status = pytest.ExitCode.TESTS_FAILED
        conclusion = self.gate and self.gate.conclusion()
        if self.gate and conclusion:
            status = conclusion.status or status
            if not self._attempt(verdict_files.publish, conclusion, self.gate.destinations):
                status = status or CANNOT_JUDGE
        ran = session.exitstatus != pytest.ExitCode.USAGE_ERROR
        if self._report and ran and not self._config.option.collectonly:
            if self._attempt(
                self._report.write, conclusion, self._failure_marks(self._failed_without_a_time())
            ):
                self._written = self._report.written
            else:
                status = status or CANNOT_JUDGE
        session.exitstatus = session.exitstatus or status

    def _attempt(self, write: Callable[..., None], *args: object) -> bool:
        try:
            write(*args)
        except KernbenchError as error:
            self._complaints.append(str(error))
            return False
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: TerminalReporter) -> None:
        bridge, rows = self.bridge, self.bridge.rows(plain_too=False)
        lines: list[Line] = []
        if rows and not bridge.wants_own_table and not bridge.is_quiet:
            unit = self._config.getoption("benchmark_time_unit")
            verbose, saved = self._config.get_verbosity() > 0, bridge.compared_rows()
            lines += terminal.lines(table.of(rows, bridge.failed_rows(), saved, unit, verbose))
        if self.gate and (conclusion := self.gate.conclusion()):
            lines += verdict_views.terminal(conclusion)
        lines += [(f"kernbench: wrote the report {path}", ()) for path in self._written]
        lines += [(complaint, ("red", "bold")) for complaint in self._complaints]
        for text, style in lines:
            terminalreporter.write_line(text, **dict.fromkeys(style, True))
        if rows and not bridge.wants_own_table:
            bridge.withdraw_from_table(terminalreporter)


def _has_missed_tests(session: pytest.Session) -> bool:
    """As when a module could not be imported, or after `pytest.exit`."""
    terminal = session.config.pluginmanager.get_plugin("terminalreporter")
    if terminal is None:
        return False
    stages = [getattr(each, "when", "call") for kind in terminal.stats.values() for each in kind]
    # A test whose process was lost has no teardown, but a report of no known stage.
    ended = sum(stage not in ("collect", "setup", "call") for stage in stages)
    errors = [getattr(each, "when", "") for each in terminal.stats.get("error", ())]
    return "collect" in errors or ended < session.testscollected


def _require_distinct_outputs(config: pytest.Config) -> None:
    run = config.getoption("benchmark_json")
    kinds = [config.stash[OPTIONS].get(name, []) for name in ("report", "verdicts")]
    kinds.append([Path(run)] if isinstance(run, str | Path) else [])
    for first, second in combinations(({path.resolve() for path in kind} for kind in kinds), 2):
        for path in first & second:
            raise UsageError(f"two options would write {path}; give each a file of its own")
