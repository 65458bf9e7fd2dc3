"""Letting pytest-codspeed time the kernels that we have checked, under `--codspeed`."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import pytest

from kernbench.call.call import Call
from kernbench.config.settings import Settings
from kernbench.engine.origin import Origin
from kernbench.engine.outcome import Outcome
from kernbench.timing import cache_flush
from kernbench.timing.workload import Workload


def provides(benchmark: Any) -> bool:
    return type(benchmark).__module__.startswith("pytest_codspeed")


def time(
    item: pytest.Item,
    benchmark: Any,
    outcomes: list[Outcome],
    call: Call,
    settings: Settings,
    origin: Origin,
) -> None:
    flush = cache_flush.flusher(call.device, call.cache(settings))
    for outcome in outcomes:
        # Its fixture serves one call, and takes the name from the test.
        name, workload = origin.row_name(call, outcome.name), Workload(outcome.binding, flush)
        node = SimpleNamespace(nodeid=name, get_closest_marker=item.get_closest_marker)
        fixture = type(benchmark)(SimpleNamespace(node=node, config=item.config))

        def run(workload: Workload = workload) -> None:
            workload.calls[0]()
            workload.synchronize()

        with outcome.binding.running():
            if workload.needs_reset:
                fixture.pedantic(run, setup=workload.reset, rounds=settings.min_rounds)
            else:
                fixture(run)
