"""What the host timers share: samples made of bursts of calls, with resets between bursts."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from functools import cached_property
from statistics import median

from kernbench.timing.workload import Workload

_MOST_BURSTS = 16


class BlockTimer(ABC):
    name: str

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self._singly = workload.cold or workload.binding.device.kind != "cpu"
        self._bursts = self._length = 1

    @property
    def calls(self) -> int:
        return self._bursts * self._length

    def resize(self, calls: int, *, exactly: bool = False) -> None:
        if self._singly:
            return
        if not self.workload.needs_reset:
            self._length = calls
            return
        copies = len(self.workload.calls)
        self._length = math.gcd(calls, copies) if exactly else min(calls, copies)
        bursts = calls // self._length
        self._bursts = bursts if exactly else min(bursts, _MOST_BURSTS)

    def warm_caches(self, calls: int) -> None:
        self.workload.warm_caches(calls)

    def take(self, count: int) -> list[float]:
        reset, overhead, samples = self.workload.reset, self._overhead, []
        with self.workload.binding.running():
            for _ in range(count):
                nanoseconds = 0.0
                for _ in range(self._bursts):
                    reset()
                    nanoseconds += max(1.0, self.burst(self._length) - overhead)
                samples.append(nanoseconds * 1e-9 / self.calls)
        return samples

    @abstractmethod
    def burst(self, length: int) -> int:
        """Nanoseconds for that many calls, one after another."""

    @cached_property
    def _overhead(self) -> float:
        """Reading the clock, which would count against a short burst."""
        return median(self.burst(0) for _ in range(21))
