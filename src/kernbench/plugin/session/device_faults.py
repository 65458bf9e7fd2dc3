"""Handling a device that a kernel has broken, as an illegal address breaks a GPU for a process."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from kernbench.plugin.session.running_test import RUNNING_TEST, params_of
from kernbench.plugin.stash_keys import WORKER_INPUT
from kernbench.workers import crash_context

HAS_FAULTED = pytest.StashKey[bool]()


class DeviceFaults:
    """A plugin that fails the test that broke a device, and skips the later ones that need it."""

    def __init__(self) -> None:
        self.broken: dict[str, str] = {}
        """The reason for skipping, for each kind of device that is broken."""

    def skip_if_broken(self, kind: str) -> None:
        if kind in self.broken:
            pytest.skip(self.broken[kind])

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        # Before any fixture of the test can touch the device.
        self.skip_if_broken(str(params_of(item).get("device")).partition(":")[0])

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
        if self.broken and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _blame_if_broken(self, item: pytest.Item, error: Exception | None = None) -> None:
        test = item.stash.get(RUNNING_TEST, None)
        if test and (fault := test.device.fault()):
            kind, item.stash[HAS_FAULTED] = test.device.kind, True
            self.broken[kind] = f"{kind} is unusable after a fault in {item.nodeid}"
            later = f", so later {kind} tests are skipped (--kernbench-isolate runs them)"
            raise pytest.fail.Exception(
                f"{fault}. A kernel of this test crashed{crash_context.of(error)}, and left "
                f"{test.device} unusable{later * (WORKER_INPUT not in item.config.stash)}; "
                "run this one under compute-sanitizer to find the access",
                pytrace=False,
            ) from None
