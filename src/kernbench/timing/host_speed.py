"""How fast the processor is running right now.

A virtual core that shares its physical one with a busy neighbour runs at half speed for seconds on
end, and nothing in the system says so. A fixed piece of Python does.
"""

from __future__ import annotations

import math
import platform
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from statistics import median

from kernbench.devices.cpu import processor_name
from kernbench.support import files

SLOWED = 1.25
_LONGEST_WAIT = 8.0


def probe() -> float:
    """Seconds for about 40 us of the interpreter's work, which such a neighbour slows most."""
    best, numbers = math.inf, [3, 1, 2]
    for _ in range(3):
        start = time.perf_counter()
        for _ in range(200):
            max(len(numbers), abs(-1))
        best = min(best, time.perf_counter() - start)
    return best


def summarise(probes: Sequence[float]) -> list[float]:
    """The fast and the slow end of the middle third: a median time may belong to either."""
    ordered, third = sorted(probes), len(probes) // 3
    return [ordered[third], ordered[-1 - third]]


class HostSpeed:
    """Knows the best that this machine has done, in this run or an earlier one."""

    def __init__(
        self, read: Callable[[], float] = probe, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._read, self._clock = read, clock
        self._path = files.cache_path("probe", [processor_name(), platform.python_build()])
        self._patience = _LONGEST_WAIT
        self.best = math.inf
        with suppress(OSError, ValueError):
            kept = float(self._path.read_text())
            self.best = kept if kept > 0 else math.inf

    def note(self, seconds: float) -> None:
        if seconds < 0.98 * self.best:
            self.best = seconds
            with suppress(OSError):
                files.write_whole(self._path, repr(seconds).encode())

    def wait_for_full_speed(self) -> bool:
        """False if it did not come. Then there is no more waiting until it has been seen again."""
        deadline = self._clock() + self._patience
        while True:
            now = median(self._read() for _ in range(40))
            self.note(now)
            if now <= SLOWED * self.best:
                self._patience = _LONGEST_WAIT
                return True
            if self._clock() >= deadline:
                self._patience = 0
                return False
