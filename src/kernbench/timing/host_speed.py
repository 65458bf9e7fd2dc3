"""How fast the processor is running right now.

A virtual core that shares its physical one with a busy neighbour runs at half speed for seconds on
end, and nothing in the system says so. A fixed piece of Python does.
"""

from __future__ import annotations

import math
import time
from collections.abc import Sequence


def probe() -> float:
    """Time about 40 us of the interpreter's work, which a busy neighbour slows most."""
    best, numbers = math.inf, [3, 1, 2]
    for _ in range(3):
        start = time.perf_counter()
        for _ in range(200):
            max(len(numbers), abs(-1))
        best = min(best, time.perf_counter() - start)
    return best


def summarise(probes: Sequence[float]) -> list[float]:
    """The fast and slow ends of the middle third of `probes`. A median may belong to either."""
    ordered, third = sorted(probes), len(probes) // 3
    return [ordered[third], ordered[-1 - third]]
