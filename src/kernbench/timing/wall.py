"""The host's clock around calls from Python. On an accelerator, each call is waited for."""

from __future__ import annotations

from collections.abc import Callable
from itertools import cycle, islice
from time import perf_counter_ns

from kernbench.timing.blocks import BlockTimer
from kernbench.timing.workload import Workload


class WallTimer(BlockTimer):
    name = "wall"

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self._steps: dict[int, list[Callable[[], object]]] = {0: []}

    def burst(self, length: int) -> int:
        if length not in self._steps:
            self._steps[length] = list(islice(cycle(self.workload.calls), length))
            if self.workload.binding.device.kind != "cpu":
                self._steps[length].append(self.workload.synchronize)
        steps = self._steps[length]
        start = perf_counter_ns()
        for step in steps:
            step()
        return perf_counter_ns() - start
