"""Sums and maxima over raw memory, which several families build on."""

from __future__ import annotations

import math

from kernbench.kernels.support.cpu.compiler import inline
from kernbench.kernels.support.cpu.functions import at_least
from kernbench.kernels.support.cpu.lanes import (
    LANES,
    Lanes,
    Pointer,
    advance,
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
QUARTERS = 4
"""A large array is read in parts side by side, since one walk keeps too few loads in flight."""


@inline
def total(x: Pointer, size: int) -> float:
    result = 0.0
    for start in range(0, size, SUM_BLOCK):
        stop = min(start + SUM_BLOCK, size)
        even = odd = splat(0.0)
        i = start
        while i + 2 * LANES <= stop:
            even += load(x, i, LANES, 0.0)
            odd += load(x, i + LANES, LANES, 0.0)
            i += 2 * LANES
        while i < stop:
            even += load(x, i, stop - i, 0.0)
            i += LANES
        result += lane_sum(even + odd)
    return result


@inline
def add_quarters(x: Pointer, index: int, count: int, gap: int) -> Lanes:
    """The sum of the lanes at `index` in each of the quarters, which are `gap` apart."""
    sums = splat(0.0)
    for quarter in range(QUARTERS):
        sums += load(x, index + quarter * gap, count, 0.0)
    return sums


@inline
def total_by_quarters(x: Pointer, size: int) -> float:
    block = SUM_BLOCK // QUARTERS
    gap = size // SUM_BLOCK * block
    result = total(advance(x, QUARTERS * gap), size % SUM_BLOCK)
    for start in range(0, gap, block):
        sums = splat(0.0)
        for i in range(start, start + block, LANES):
            sums += add_quarters(x, i, LANES, gap)
        result += lane_sum(sums)
    return result


@inline
def maximum(x: Pointer, size: int, ahead: int = 0) -> float:
    """The largest element, or NaN if any is. Two halves are read at once, prefetching `ahead`."""
    best, nans = splat(-math.inf), splat(0.0)
    half = size // (2 * LANES) * LANES
    for i in range(0, half, LANES):
        if ahead:
            prefetch(x, i + ahead)
            prefetch(x, half + i + ahead)
        first, second = load(x, i, LANES, 0.0), load(x, half + i, LANES, 0.0)
        best, nans = at_least(best, at_least(first, second)), keep_nan(nans, first, second)
    for i in range(2 * half, size, LANES):
        last = load(x, i, size - i, -math.inf)
        best, nans = at_least(best, last), keep_nan(nans, last, last)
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
