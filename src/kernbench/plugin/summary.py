"""What is printed, and how the run ends, once the tests are over."""

from __future__ import annotations

import pytest
from _pytest.terminal import TerminalReporter

from kernbench.plugin.bridge import Bridge
from kernbench.report import terminal


class Summary:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self._regressions: list[tuple[str, str]] = []

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self) -> None:
        if self._bridge.lacks_run_to_compare:
            raise pytest.UsageError(
                "--benchmark-compare-fail has no run to compare with; "
                "save one with --benchmark-save=NAME, then add --benchmark-compare"
            )

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._regressions = self._bridge.take_regressions()
        if self._regressions and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(tryfirst=True)
    def pytest_terminal_summary(
        self, terminalreporter: TerminalReporter, config: pytest.Config
    ) -> None:
        bridge, rows = self._bridge, self._bridge.finished_rows()
        if rows and not bridge.wants_own_table:
            if not bridge.is_quiet:
                terminalreporter.ensure_newline()
                lines = terminal.table(
                    rows,
                    bridge.saved_rows(),
                    unit=config.getoption("benchmark_time_unit"),
                    verbose=config.get_verbosity() > 0,
                )
                for text, style in lines:
                    terminalreporter.write_line(text, **dict.fromkeys(style, True))
            bridge.withdraw_from_table(terminalreporter)
        if self._regressions:
            terminalreporter.section("Performance has regressed", red=True, bold=True)
            for name, cause in self._regressions:
                terminalreporter.write_line(f"{name} - {cause}", red=True)
