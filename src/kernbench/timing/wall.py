"""The host's clock around calls from Python. On an accelerator, each call is waited for."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from itertools import cycle, islice
from statistics import median
from time import perf_counter_ns

from kernbench.timing.timer import Timer
from kernbench.timing.workload import Workload

_MOST_BURSTS = 16


class WallTimer(Timer):
    """Makes each sample of bursts of calls, and resets the workload between the bursts."""

    name = "wall"

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self._length = 1
        self._steps: dict[int, list[Callable[[], object]]] = {0: []}

    def resize(self, calls: int, *, exactly: bool = False) -> None:
        if self.workload.cold or self.workload.binding.device.kind != "cpu":
            return
        copies = len(self.workload.calls) if self.workload.needs_reset else calls
        self._length = math.gcd(calls, copies) if exactly else min(calls, copies)
        self.calls = calls if exactly else self._length * min(calls // self._length, _MOST_BURSTS)

    def take(self, count: int) -> list[float]:
        reset, overhead, samples = self.workload.reset, self._overhead, []
        with self.workload.binding.running():
            for _ in range(count):
                nanoseconds = 0.0
                for _ in range(self.calls // self._length):
                    reset()
                    nanoseconds += max(1.0, self.burst(self._length) - overhead)
                samples.append(nanoseconds * 1e-9 / self.calls)
        return samples

    def burst(self, length: int) -> int:
        """Nanoseconds for `length` calls, one after another."""
        if length not in self._steps:
            self._steps[length] = list(islice(cycle(self.workload.calls), length))
            if self.workload.binding.device.kind != "cpu":
                self._steps[length].append(self.workload.synchronize)
        steps = self._steps[length]
        start = perf_counter_ns()
        for step in steps:
            step()
        return perf_counter_ns() - start

    @cached_property
    def _overhead(self) -> float:
        """The nanoseconds that reading the clock takes, which would count against a short burst."""
        return median(self.burst(0) for _ in range(21))
