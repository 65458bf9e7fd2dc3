"""The cores and memory that this process may use, in a container too."""

from __future__ import annotations

import math
import os
from functools import cache

from kernbench.support import cgroups


def allowed_cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


@cache
def cpu_quota() -> float | None:
    """The cores' worth of time that the process gets, if that is limited."""
    return cgroups.cpu_quota()


def usable_cores() -> int:
    """How many threads can work at once."""
    return math.ceil(min(len(allowed_cores()), cpu_quota() or math.inf))


def free_memory() -> int:
    import psutil

    available, left = int(psutil.virtual_memory().available), cgroups.free_memory()
    return available if left is None else min(available, left)
