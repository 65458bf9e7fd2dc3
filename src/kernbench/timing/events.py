"""Device time from CUDA events, for when the activity trace cannot be had.

The events and the work are queued behind a gate that the host opens afterwards, so the time that
Python takes to launch is not between the events.
"""

from __future__ import annotations

from collections.abc import Callable
from statistics import median
from time import perf_counter

import cupy
import numpy as np

from kernbench.devices import instruments
from kernbench.timing.timer import TimerUnfit
from kernbench.timing.workload import Workload

# What a launch and a wait add to the wall clock, beyond which work is taken to have escaped.
_ROUND_TRIP = 20e-6
_EVENT_TICK = 32e-9
# Between events the shortest launch takes three times this, and an empty pair wanders by a third.
_LEAST_WORK = 0.5e-6


class EventTimer:
    name = "events"
    calls = 1

    def __init__(self, workload: Workload, wall_seconds: float) -> None:
        self._workload = workload
        self._gate = instruments.kernel("gate")
        self._events = cupy.cuda.Event(), cupy.cuda.Event()
        self._patience_ns = np.uint64(1e9 * (0.05 + 4 * wall_seconds))
        self._wall = wall_seconds
        self._empty = median(self._gated(lambda: None)[0] for _ in range(7))

    def resize(self, calls: int, *, exactly: bool = False) -> None:
        """One call goes between each pair of events."""

    def take(self, count: int) -> list[float]:
        (call,) = self._workload.calls
        readings = []
        for _ in range(count):
            self._workload.reset()
            readings.append(self._gated(call))
        on_device, launching = map(median, zip(*readings, strict=True))
        if self._wall > 1.1 * (on_device + launching) + _ROUND_TRIP:
            raise TimerUnfit("events miss some of the work, which may be on another stream")
        if on_device < self._empty + _LEAST_WORK:
            raise TimerUnfit("events saw no work on the current stream")
        return [max(seconds - self._empty, _EVENT_TICK) for seconds, _ in readings]

    def _gated(self, call: Callable[[], object]) -> tuple[float, float]:
        """Seconds between the events, and seconds that the host took to queue the work."""
        (start, stop), (flags, (opened, gave_up)) = self._events, instruments.shared_words()
        flags[:] = 0
        self._gate(*instruments.ONE_THREAD, (opened, gave_up, self._patience_ns))
        try:
            start.record()
            began = perf_counter()
            call()
            launching = perf_counter() - began
            stop.record()
        finally:
            flags[0] = 1
        self._workload.synchronize()
        if flags[1]:
            raise TimerUnfit("the kernel waits for the device, so events cannot be gated")
        return cupy.cuda.get_elapsed_time(start, stop) * 1e-3, launching
