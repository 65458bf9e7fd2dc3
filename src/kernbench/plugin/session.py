"""kernbench's part in one pytest run. It exists only once something has asked for kernbench."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Generator, Iterable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

import kernbench
from kernbench.devices.base import Device
from kernbench.devices.registry import Registry
from kernbench.devices.sharing import Seat
from kernbench.errors import AccuracyError, DeviceError, KernbenchError, UsageError
from kernbench.plugin import choices
from kernbench.plugin import marker as markers
from kernbench.plugin.bridge import Bridge
from kernbench.plugin.faults import Faults
from kernbench.plugin.gate import Gate
from kernbench.plugin.options import PREFIX
from kernbench.plugin.reporting import Reporting
from kernbench.plugin.selection import Selection
from kernbench.plugin.trial import TRIAL, Trial
from kernbench.report import verdict_views
from kernbench.results import judge
from kernbench.runner import StandIn
from kernbench.suite import case as cases
from kernbench.tensors.ledger import Ledger
from kernbench.timing.host_speed import Speedometer

_PACKAGE = Path(kernbench.__file__).parent
_FAILED_BY_GATE = pytest.StashKey[bool]()
_SHAPING_OPTIONS = ("suite", "level", "max-size", "threads", "cache", "model-dir")


class Session:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.settings = choices.settings(config)
        added = config.hook.pytest_kernbench_devices(config=config)
        self.seat = _seat(config)
        listed = (d for each in added for d in (each if isinstance(each, Iterable) else [each]))
        self.registry = Registry(listed, self.seat.number if self.seat else 0)
        self.selection = Selection(config, choices.choices(config), self.registry)
        self.faults = Faults()
        self.stand_in: StandIn | None = None
        """Takes the place of the performance phase, in a worker of `kernbench ab`."""
        self._require_timer()

    @classmethod
    def start(cls, config: pytest.Config) -> Session:
        try:
            session = cls(config)
        except KernbenchError as error:
            raise pytest.UsageError(str(error)) from None
        if Bridge.is_available(config):
            Reporting.of(config)
        elif asked := [name for name in ("gate", "report") if config.getoption(PREFIX + name)]:
            raise pytest.UsageError(
                f"{PREFIX}{asked[0]} needs the pytest-benchmark plugin; enable it"
            )
        for plugin in (session, session.selection, session.faults):
            config.pluginmanager.register(plugin)
        return session

    @cached_property
    def speedometer(self) -> Speedometer:
        return Speedometer()

    @property
    def bridge(self) -> Bridge:
        return Reporting.of(self.config).bridge

    @property
    def gate(self) -> Gate | None:
        return Reporting.of(self.config).gate

    def trial(self, request: pytest.FixtureRequest, wanted: Any) -> Trial:
        """The running test's trial. `wanted` is its `device`, which may be the suite's own."""
        item = request.node
        if TRIAL not in item.stash:
            marker = markers.read(item, self.registry)
            trial = Trial(item, self._device(wanted), marker, Ledger(self.settings.seed))
            name = trial.device.name
            if not marker.allows(name) or (trial.case and not cases.runs_on(trial.case, name)):
                pytest.skip(f"not meant for {name}")
            self.faults.skip_if_broken(trial.device)
            cleanup = ExitStack()
            item.addfinalizer(cleanup.close)
            item.stash[TRIAL] = trial
            cleanup.callback(item.stash.__delitem__, TRIAL)
            cleanup.callback(trial.ledger.clear)
            if self.seat and trial.device.kind != "cpu":
                timed = "benchmark" in item.fixturenames
                cleanup.enter_context(self.seat.holding(trial.device.location, alone=timed))
            cleanup.enter_context(trial.device.selected())
        found: Trial = item.stash[TRIAL]
        return found

    def reproducing(self, error: AccuracyError, trial: Trial) -> AccuracyError:
        module = os.path.relpath(trial.item.path, self.config.invocation_params.dir)
        words = ["pytest", f"{module}::{trial.item.nodeid.partition('::')[2]}"]
        words += [f"{PREFIX}device={trial.device}", f"{PREFIX}seed={self.settings.seed}"]
        given = ((name, self.config.getoption(PREFIX + name)) for name in _SHAPING_OPTIONS)
        words += [f"{PREFIX}{name}={value}" for name, value in given if value is not None]
        return AccuracyError(f"{error}\n  reproduce: {shlex.join(words)}")

    def pytest_report_collectionfinish(self) -> list[str]:
        return self.selection.header() if self.config.get_verbosity() >= 0 else []

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        yield
        if "benchmark" not in getattr(item, "fixturenames", ()):
            return
        failures = [
            verdict_views.describe(verdict)
            for row in self.bridge.comparable_rows(item, plain_too=self.gate is not None)
            for verdict in (self.gate.slower(row) if self.gate else judge.over_budget(row))
        ]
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
        trial = item.stash.get(TRIAL, None)
        if trial and excinfo:
            trial.raised = True
        by_gate = item.stash.get(_FAILED_BY_GATE, False)
        item.stash[_FAILED_BY_GATE] = False
        spoilt = (excinfo or report.failed) and not by_gate
        if spoilt and call.when != "setup" and Bridge.is_available(self.config):
            self.bridge.drop_rows(item)
        return report

    def _device(self, wanted: Any) -> Device:
        if isinstance(wanted, Device):
            return wanted
        torch_device = getattr(sys.modules.get("torch"), "device", ())
        follows = isinstance(wanted, str) or isinstance(wanted, torch_device)  # noqa: SIM101
        name = str(wanted).replace("cpu:0", "cpu") if follows else self.selection.devices[0]
        return self.registry.get(name)

    def _require_timer(self) -> None:
        timer = self.settings.timer
        if timer not in ("trace", "events"):
            return
        if not any(name.startswith("cuda") for name in self.selection.devices):
            raise UsageError(f"{PREFIX}timer={timer} needs a CUDA device; use auto or wall here")
        from kernbench.timing.cupti_session import why_unavailable

        if timer == "trace" and (reason := why_unavailable()):
            raise DeviceError(f"{PREFIX}timer=trace cannot be used: {reason}; try events")


def _seat(config: pytest.Config) -> Seat | None:
    if not hasattr(config, "workerinput") or os.name != "posix":
        return None
    seat = Seat(config.workerinput["testrunuid"])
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
