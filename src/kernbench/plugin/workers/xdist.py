"""Timing in the workers of pytest-xdist, and gathering their rows into one run.

Every xdist run loads this, and it does nothing until a worker finds that kernbench is in use.
"""

from __future__ import annotations

from collections.abc import Generator
from contextlib import suppress
from typing import Any

import pytest

from kernbench.plugin.session.startup import session_of
from kernbench.plugin.stash_keys import OPTIONS, ROWS, WITHHELD, uses

_PROBLEM, _IS_TIMING = "kernbench_problem", "kernbench_is_timing"


class XdistController:
    """A plugin that starts recording on the controller once a worker has timed something."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._waiting: list[pytest.TestReport] = []
        """Reports that may have come before anything was there to record them."""

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed or vars(report).get(ROWS):
            self._waiting.append(report)
        if vars(report).get(ROWS):
            self._record()

    @pytest.hookimpl(optionalhook=True, trylast=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        output = getattr(node, "workeroutput", None)
        if output is None or error:
            return
        if _PROBLEM in output:
            raise pytest.UsageError(output[_PROBLEM])
        if _IS_TIMING in output:
            self._record()
        elif self._config.stash[WITHHELD].get("benchmark_only"):
            raise pytest.UsageError(
                "Can't have both --benchmark-only and --benchmark-disable options. Note that "
                "--benchmark-disable is automatically activated if xdist is on."
            )

    def _record(self) -> None:
        from kernbench.plugin.session import recording

        recorder, _ = recording.start(self._config)
        while recorder and self._waiting:
            report = self._waiting.pop(0)
            recorder.pytest_runtest_logreport(report)
            recorder.failures.pytest_runtest_logreport(report)


class XdistWorker:
    """A plugin that times kernels in a worker, on cores that no other worker uses meanwhile."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._output: dict[str, Any] = config.workeroutput  # type: ignore[attr-defined]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        only = bool(self._config.stash[WITHHELD].get("benchmark_only"))
        is_asked_for = any(map(self._config.stash[OPTIONS].get, ("gate", "report")))
        # An error in starting comes again from the hooks below.
        with suppress(pytest.UsageError):
            if is_asked_for or any(uses(item, "kernbench") for item in items):
                session = session_of(self._config)
                recorder = session.hardware and session.recorder
                if recorder and not recorder.bridge.why_not_timing:
                    recorder.bridge.time_in_xdist_worker(only)
                    recorder.sends_rows = self._output[_IS_TIMING] = True
        try:
            yield
        except pytest.UsageError as error:
            # Raised in a worker it would be a crash; the controller raises it instead.
            self._output[_PROBLEM] = str(error)
        if _PROBLEM in self._output or (only and _IS_TIMING not in self._output):
            items.clear()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        session = session_of(self._config) if _IS_TIMING in self._output else None
        if not (session and session.hardware):
            return (yield)
        with session.hardware.on_cores(session.settings.threads, alone=uses(item, "benchmark")):
            return (yield)
