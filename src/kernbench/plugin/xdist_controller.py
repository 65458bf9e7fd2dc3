"""Under pytest-xdist: gathering the workers' rows into one run.

It is loaded for every xdist run, and does nothing until a worker reports that kernbench is in use.
"""

from __future__ import annotations

from typing import Any

import pytest

from kernbench.plugin.stash_keys import ROWS, WITHHELD

PROBLEM, TIMING = "kernbench_problem", "kernbench_timing"


class XdistController:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._failed: list[pytest.TestReport] = []
        """Those that may have come before anything was there to note them."""

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._failed += [report] * report.failed
        if vars(report).get(ROWS):
            self._hand_over(report)

    def _hand_over(self, *reports: pytest.TestReport) -> None:
        from kernbench.plugin.reporting import Reporting

        waiting, self._failed = [*self._failed, *reports], []
        for report in waiting:
            Reporting.of(self._config).pytest_runtest_logreport(report)

    @pytest.hookimpl(optionalhook=True, trylast=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        output = getattr(node, "workeroutput", None)
        if output is None or error:
            return
        if PROBLEM in output:
            raise pytest.UsageError(output[PROBLEM])
        if self._config.stash[WITHHELD].get("benchmark_only") and not output.get(TIMING):
            raise pytest.UsageError(
                "Can't have both --benchmark-only and --benchmark-disable options. Note that "
                "--benchmark-disable is automatically activated if xdist is on."
            )
        if output.get(TIMING):
            self._hand_over()
