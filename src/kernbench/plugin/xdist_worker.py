"""Under pytest-xdist: timing in a worker, on hardware that no other worker uses meanwhile."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

import pytest

from kernbench.plugin.startup import session_of
from kernbench.plugin.stash_keys import OPTIONS, WITHHELD
from kernbench.plugin.xdist_controller import PROBLEM, TIMING

if TYPE_CHECKING:
    from kernbench.plugin.session import Session


class XdistWorker:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._output: dict[str, Any] = config.workeroutput  # type: ignore[attr-defined]
        self._timing: Session | None = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        only = bool(self._config.stash[WITHHELD].get("benchmark_only"))
        ours = any("kernbench" in getattr(item, "fixturenames", ()) for item in items)
        # An error in starting comes again from the hooks below.
        with suppress(pytest.UsageError):
            if ours or any(map(self._config.stash[OPTIONS].get, ("gate", "report"))):
                session = session_of(self._config)
                if session.seat and session.bridge.time_in_this_worker(only):
                    self._timing, self._output[TIMING] = session, True
                    session.ships_rows = True
        try:
            yield
        except pytest.UsageError as error:
            # Raised in a worker it would be a crash; the controller raises it instead.
            self._output[PROBLEM] = str(error)
        if PROBLEM in self._output or (only and not self._timing):
            items.clear()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        with ExitStack() as held:
            if self._timing and self._timing.seat:
                timed = "benchmark" in getattr(item, "fixturenames", ())
                held.enter_context(self._timing.seat.on_cores(self._timing.settings.threads, timed))
            return (yield)
