"""Sums and maxima over raw memory, which several families build on."""

from __future__ import annotations

import math

from kernbench.kernels.support.cpu.compiler import inline
from kernbench.kernels.support.cpu.functions import at_least
from kernbench.kernels.support.cpu.lanes import (
    LANES,
    NEXT_PAGE,
    Lanes,
    Pointer,
    keep_nan,
    lane_max,
    lane_sum,
    load,
    prefetch,
    splat,
    store,
)

SUM_BLOCK = 1024
"""Terms that are added in float32 before their sum joins a float64 total."""


@inline
def _fetch_ahead(x: Pointer, i: int, is_beyond_cache: bool) -> None:
    if is_beyond_cache:
        prefetch(x, i + NEXT_PAGE)
        prefetch(x, i + NEXT_PAGE + LANES)


@inline
def total(x: Pointer, size: int, is_beyond_cache: bool = False) -> float:
    result = 0.0
    for start in range(0, size, SUM_BLOCK):
        stop = min(start + SUM_BLOCK, size)
        even = odd = splat(0.0)
        i = start
        while i + 2 * LANES <= stop:
            _fetch_ahead(x, i, is_beyond_cache)
            even += load(x, i, LANES, 0.0)
            odd += load(x, i + LANES, LANES, 0.0)
            i += 2 * LANES
        while i < stop:
            even += load(x, i, stop - i, 0.0)
            i += LANES
        result += lane_sum(even + odd)
    return result


@inline
def maximum(x: Pointer, size: int, is_beyond_cache: bool = False) -> float:
    """NaN if there is one."""
    best, nans = splat(-math.inf), splat(0.0)
    i = 0
    while i + 2 * LANES <= size:
        _fetch_ahead(x, i, is_beyond_cache)
        first, second = load(x, i, LANES, 0.0), load(x, i + LANES, LANES, 0.0)
        best, nans = at_least(best, at_least(first, second)), keep_nan(nans, first, second)
        i += 2 * LANES
    while i < size:
        last = load(x, i, size - i, -math.inf)
        best, nans = at_least(best, last), keep_nan(nans, last, last)
        i += LANES
    return float(lane_max(best) + lane_sum(nans))


@inline
def rows_per_pass(width: int) -> int:
    """Rows of a matrix to walk side by side: wide ones are each a stream for the prefetcher."""
    return 8 if width > 256 else 16 if width > 2 * LANES else 128


@inline
def accumulate(out: Pointer, index: int, count: int, value: Lanes, terms_so_far: int) -> None:
    if terms_so_far:
        value += load(out, index, count, 0.0)
    store(out, index, count, value)
