"""Timing a GPU kernel at the clock speed that the card settles to under that kernel's own load."""

from __future__ import annotations

from statistics import median
from time import perf_counter

from kernbench.timing import racing, sampling
from kernbench.timing.sampling import Series
from kernbench.timing.workload import Workload

# A card lowers its clock within a second of meeting its power limit, and then as it heats up.
_LEAST_SETTLING, _MOST_SETTLING = 2.0, 10.0
_WINDOW, _WINDOWS_COMPARED, _SETTLED = 0.25, 3, 0.005
# Samples leave the card idle between calls, so they are few, and come between spells of load.
_LOAD, _BLOCK_SECONDS, _BLOCKS, _MOST_CALLS = 0.05, 1e-3, 16, 8


def settle(workload: Workload, call_seconds: float) -> bool:
    """False if it was still slowing down at the end."""
    start, rates = perf_counter(), []
    while (elapsed := perf_counter() - start) < _MOST_SETTLING:
        rates.append(call_seconds := _load(workload, _WINDOW, call_seconds))
        late, early = rates[-_WINDOWS_COMPARED:], rates[-2 * _WINDOWS_COMPARED : -_WINDOWS_COMPARED]
        if elapsed >= _LEAST_SETTLING and early and median(late) <= (1 + _SETTLED) * median(early):
            return True
    return False


def sample(series: Series, workload: Workload) -> None:
    """The card must have settled. Starting a timer may have let it rest, so load comes first."""
    _load(workload, 2 * _WINDOW, series.call_seconds)
    count = max(1, min(_MOST_CALLS, round(_BLOCK_SECONDS / series.call_seconds)))
    for _ in range(_BLOCKS if series.call_seconds < sampling.LONG_CALL else _BLOCKS // 3):
        _load(workload, _LOAD, series.call_seconds)
        if not (taken := sampling.take(series, count, perf_counter)):
            return
        series.rounds.append(max(racing.block_time(taken), 1e-12))


def _load(workload: Workload, seconds: float, call_seconds: float) -> float:
    """Keep the card busy for about so long. Gives the seconds per call."""
    calls, start = max(1, round(seconds / call_seconds)), perf_counter()
    workload.run(calls)
    return (perf_counter() - start) / calls
