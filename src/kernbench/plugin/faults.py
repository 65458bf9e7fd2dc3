"""After an illegal address or the like, a GPU refuses all work until the process ends."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from kernbench.devices.base import Device
from kernbench.plugin.running_test import RUNNING_TEST, params_of
from kernbench.workers import crash_context
from kernbench.workers.processes import CRASHED

FAULTED = pytest.StashKey[bool]()


class Faults:
    def __init__(self, is_isolated: bool) -> None:
        self._is_isolated = is_isolated
        self._broken: dict[str, str] = {}

    @property
    def has_broken_device(self) -> bool:
        return bool(self._broken)

    def skip_if_broken(self, device: Device) -> None:
        if device.kind in self._broken:
            pytest.skip(self._broken[device.kind])

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        # Before any fixture of the test can touch the device.
        params = params_of(item)
        if self._broken and (reason := self._broken.get(str(params.get("device")).split(":")[0])):
            pytest.skip(reason)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        try:
            yield
        except Exception as error:
            self._blame_if_broken(item, error)
            raise
        self._blame_if_broken(item)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # The guilty test may be an expected failure, but the skipped ones still did not run.
        if self._broken and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _blame_if_broken(self, item: pytest.Item, error: Exception | None = None) -> None:
        test = item.stash.get(RUNNING_TEST, None)
        if test and (fault := test.device.fault()):
            kind = test.device.kind
            self._broken[kind] = f"{kind} is unusable after a fault in {item.nodeid}"
            item.stash[FAULTED] = True
            later = (
                ""
                if self._is_isolated
                else f", so later {kind} tests are skipped (--kernbench-isolate runs them)"
            )
            raise pytest.fail.Exception(
                f"{fault}. A kernel of this test {CRASHED}{crash_context.of(error)}, and left "
                f"{test.device} unusable{later}; run this one under compute-sanitizer to find "
                "the access",
                pytrace=False,
            ) from None
