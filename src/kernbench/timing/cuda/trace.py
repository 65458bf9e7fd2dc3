"""Device time from the CUDA activity trace."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from kernbench.devices import instruments
from kernbench.timing.cuda import activity
from kernbench.timing.cuda.activity import Activity, TracedCall
from kernbench.timing.timer import Timer
from kernbench.timing.workload import Workload

_NO_STAMP = np.uint64(0)


class TraceTimer(Timer):
    name = "trace"

    def __init__(self, workload: Workload, collect: Callable[[], list[Activity]]) -> None:
        super().__init__(workload)
        self._collect = collect
        self._mark = instruments.kernel("mark")
        self.traced: list[TracedCall] = []

    def take(self, count: int) -> list[float]:
        workload, (call,) = self.workload, self.workload.calls
        stamps, (first, last) = instruments.shared_words()
        for index in range(count):
            workload.reset()
            self._mark(*instruments.ONE_THREAD, (first if index == 0 else _NO_STAMP,))
            # These waits keep work on every stream between the two marks.
            workload.synchronize()
            with workload.binding.running():
                call()
            workload.synchronize()
            self._mark(*instruments.ONE_THREAD, (last if index == count - 1 else _NO_STAMP,))
        workload.synchronize()
        traced = activity.calls(self._collect(), count, int(stamps[1]) - int(stamps[0]))
        self.traced += traced
        return [call.busy for call in traced]
