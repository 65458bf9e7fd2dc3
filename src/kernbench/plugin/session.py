"""kernbench's part in one pytest run. It exists only once something has asked for kernbench."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Generator, Iterable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Any

import pytest

from kernbench.config.settings import Settings
from kernbench.devices.base import Device
from kernbench.devices.registry import Registry
from kernbench.devices.sharing import HardwareShare
from kernbench.engine.phases import Timing
from kernbench.errors import AccuracyError, KernbenchError, add_lines
from kernbench.plugin import choices
from kernbench.plugin import marker as markers
from kernbench.plugin.advice import PytestAdvice
from kernbench.plugin.bridge import Bridge
from kernbench.plugin.counting import Counting
from kernbench.plugin.faults import FAULTED, Faults
from kernbench.plugin.gate import Gate
from kernbench.plugin.options import PREFIX
from kernbench.plugin.reporting import Reporting
from kernbench.plugin.running_test import RUNNING_TEST, RunningTest, params_of
from kernbench.plugin.selection import Selection
from kernbench.plugin.stash_keys import OPTIONS, ROWS, STATUS, SUPERVISOR, WAS_STRESSED
from kernbench.regression import judge
from kernbench.report import verdict_views
from kernbench.suite import case as cases
from kernbench.support import advice
from kernbench.tensors.tracking import Scope
from kernbench.timing import choice, conditions
from kernbench.workers.processes import CRASHED

_PACKAGE = Path(__file__).parent.parent
_FAILED_BY_GATE = pytest.StashKey[bool]()
_SPOILT = pytest.StashKey[bool]()
_SHAPING_OPTIONS = ("suite", "level", "max-size", "threads", "cache", "model-dir")


class Session:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.settings = Settings.of(config.stash[OPTIONS], config.invocation_params.dir)
        added = config.hook.pytest_kernbench_devices(config=config)
        self.seat = _seat(config)
        listed = (d for each in added for d in (each if isinstance(each, Iterable) else [each]))
        supervisor = config.stash.get(SUPERVISOR, None)
        self.registry = Registry(
            listed, self.seat.local_rank if self.seat else (supervisor or {}).get("seat", 0)
        )
        self.ships_rows = supervisor is not None
        """Whether another process concludes the run, and gets each test's rows with its report."""
        self._pid = os.getpid()
        conditions.idle_gpu_processes = int(supervisor is not None)
        self.selection = Selection(config, choices.choices(config), self.registry)
        self.faults = Faults(is_isolated=supervisor is not None)
        self.counting = Counting(config) if config.stash[OPTIONS].get("count") else None
        self.stand_in: Timing | None = None
        """Takes the place of the performance phase, in a worker that counts or that `ab` runs."""
        choice.require_usable(self.settings, map(self.registry.get, self.selection.devices))

    @classmethod
    def start(cls, config: pytest.Config) -> Session:
        try:
            with advice.from_caller(PytestAdvice()):
                session = cls(config)
        except KernbenchError as error:
            raise pytest.UsageError(str(error)) from None
        if Bridge.is_available(config):
            Reporting.of(config)
        elif asked := [name for name in ("gate", "report") if config.stash[OPTIONS].get(name)]:
            raise pytest.UsageError(
                f"{PREFIX}{asked[0]} needs the pytest-benchmark plugin; enable it"
            )
        for plugin in filter(None, (session, session.selection, session.faults, session.counting)):
            config.pluginmanager.register(plugin)
        return session

    @property
    def bridge(self) -> Bridge:
        return Reporting.of(self.config).bridge

    @property
    def gate(self) -> Gate | None:
        return Reporting.of(self.config).gate if Bridge.is_available(self.config) else None

    def holding_gpu(
        self, item: pytest.Item, device: Device | None = None
    ) -> AbstractContextManager[None]:
        """Under xdist, a GPU is one test's alone while that test is timed."""
        named = params_of(item).get("device")
        if device is None and named in self.selection.devices:
            device = self.registry.get(named)
        if self.seat is None or device is None or device.kind == "cpu":
            return nullcontext()
        return self.seat.holding(device.location, "benchmark" in getattr(item, "fixturenames", ()))

    def running_test(self, request: pytest.FixtureRequest, wanted: Any) -> RunningTest:
        """`wanted` is the test's `device`, which may be the suite's own."""
        item = request.node
        if RUNNING_TEST not in item.stash:
            marker = markers.read(item, self.registry)
            scope = Scope(self.settings.seed, keeps_arrays=True)
            test = RunningTest(item, self._device(wanted), marker, scope)
            name = test.device.name
            if not marker.allows(name) or (test.case and not cases.runs_on(test.case, name)):
                pytest.skip(f"not meant for {name}")
            self.faults.skip_if_broken(test.device)
            cleanup = ExitStack()
            item.addfinalizer(cleanup.close)
            item.stash[RUNNING_TEST] = test
            cleanup.callback(item.stash.__delitem__, RUNNING_TEST)
            cleanup.callback(scope.close)
            cleanup.enter_context(advice.from_caller(PytestAdvice()))
            cleanup.enter_context(self.holding_gpu(item, test.device))
            cleanup.enter_context(test.device.selected())
        found: RunningTest = item.stash[RUNNING_TEST]
        return found

    def say_how_to_reproduce(self, error: AccuracyError, test: RunningTest) -> None:
        module = os.path.relpath(test.item.path, self.config.invocation_params.dir)
        words = ["pytest", f"{module}::{test.item.nodeid.partition('::')[2]}"]
        words += [f"{PREFIX}device={test.device}", f"{PREFIX}seed={self.settings.seed}"]
        given = ((name, self.config.getoption(PREFIX + name)) for name in _SHAPING_OPTIONS)
        words += [f"{PREFIX}{name}={value}" for name, value in given if value is not None]
        words += [f"{PREFIX}stress"] * bool(self.config.getoption(PREFIX + "stress"))
        add_lines(error, f"reproduce: {shlex.join(words)}")

    def pytest_report_collectionfinish(self) -> list[str]:
        return self.selection.header() if self.config.get_verbosity() >= 0 else []

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        if os.getpid() != self._pid and Bridge.is_available(self.config):
            # Under pytest-forked. The earlier rows are copies of those that the parent has.
            self._pid, self.ships_rows = os.getpid(), True
            self.bridge.forget_rows()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        test = item.stash.get(RUNNING_TEST, None)
        with test.repeating_examples() if test else nullcontext():
            yield
        is_timed = "benchmark" in getattr(item, "fixturenames", ())
        if not (is_timed and Bridge.is_available(self.config)):
            return
        if self.counting:
            self.bridge.add_counts(item, self.counting.of(item, self.bridge.rows_of(item)))
        if self.gate:
            found = self.gate.regressions_of(item)
        else:
            found = [v for row in self.bridge.rows_of(item) for v in judge.over_budget(row)]
        failures = list(map(verdict_views.describe, found))
        if failures:
            item.stash[_FAILED_BY_GATE] = True
            pytest.fail("\n".join(failures), pytrace=False)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        excinfo = call.excinfo
        if excinfo and excinfo.errisinstance(KernbenchError) and not self.config.option.fulltrace:
            _hide_our_frames(excinfo)
        report = yield
        test = item.stash.get(RUNNING_TEST, None)
        if test and test.was_stressed is not None:
            vars(report)[WAS_STRESSED] = test.was_stressed
        if test and excinfo:
            test.raised = True
        by_gate = item.stash.get(_FAILED_BY_GATE, False)
        item.stash[_FAILED_BY_GATE] = False
        if report.failed and excinfo and STATUS not in vars(report):
            vars(report)[STATUS] = _status(item, excinfo.value)
        # A failed subtest is followed by further rows of its test.
        if (excinfo or report.failed) and not by_gate and call.when != "setup":
            item.stash[_SPOILT] = True
        if Bridge.is_available(self.config):
            if item.stash.get(_SPOILT, False):
                self.bridge.drop_rows(item)
            if call.when == "teardown" and self.ships_rows:
                vars(report)[ROWS] = self.bridge.pack_rows()
        if call.when == "teardown":
            item.stash[_SPOILT] = False
        return report

    def _device(self, wanted: Any) -> Device:
        if isinstance(wanted, Device):
            return wanted
        torch_device = getattr(sys.modules.get("torch"), "device", ())
        follows = isinstance(wanted, str) or isinstance(wanted, torch_device)  # noqa: SIM101
        return self.registry.resolve(wanted if follows else self.selection.devices[0])


def _status(item: pytest.Item, error: BaseException) -> str:
    if item.stash.get(FAULTED, False):
        return CRASHED
    return "wrong" if isinstance(error, AccuracyError) else "raised"


def _seat(config: pytest.Config) -> HardwareShare | None:
    if not hasattr(config, "workerinput") or os.name != "posix":
        return None
    seat = HardwareShare(config.workerinput["testrunuid"])
    config.add_cleanup(seat.leave)
    return seat


def _hide_our_frames(excinfo: pytest.ExceptionInfo[BaseException]) -> None:
    """The message is the point; the way through kernbench to it is noise."""
    frames = [excinfo.tb]
    while frames[-1].tb_next:
        frames.append(frames[-1].tb_next)
    for depth, frame in enumerate(frames):
        code = frame.tb_frame.f_code
        is_hook = code.co_name.startswith("pytest_")
        if depth and Path(code.co_filename).is_relative_to(_PACKAGE) and not is_hook:
            frames[depth - 1].tb_next = None
            excinfo.traceback = excinfo.traceback[:depth]
            return
