"""Sums, maxima and matrix products over raw memory, which several families build on."""

from __future__ import annotations

import math

from kernbench.kernels.support.cpu.compiler import inline, subroutine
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
    splat,
    store,
)

SUM_BLOCK = 1024
"""Terms that are added in float32 before their sum joins a float64 total."""

ROW_GROUP = 4
"""Rows of a product whose sums fit the registers together."""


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
def maximum(x: Pointer, size: int) -> float:
    """NaN if there is one."""
    best, nans = splat(-math.inf), splat(0.0)
    i = 0
    while i + 2 * LANES <= size:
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
def _multiply_rows(
    rows: int,
    a: Pointer,
    a_row: int,
    a_column: int,
    b: Pointer,
    out: Pointer,
    k: int,
    n: int,
    first: int,
    last: int,
) -> None:
    depth = rows_per_pass(n)
    for start in range(0, max(k, 1), depth):
        stop = min(start + depth, k)
        for j in range(first, last, LANES):
            count = last - j
            sum0 = sum1 = sum2 = sum3 = splat(0.0)
            # One row alone would wait on its own last sum, so it keeps a second.
            paired = start + (stop - start) // 2 * 2 if rows == 1 else start
            for i in range(start, paired, 2):
                sum0 += load(b, i * n + j, count, 0.0) * a[i * a_column]
                sum1 += load(b, (i + 1) * n + j, count, 0.0) * a[(i + 1) * a_column]
            for i in range(paired, stop):
                strip = load(b, i * n + j, count, 0.0)
                sum0 += strip * a[i * a_column]
                if rows > 1:
                    sum1 += strip * a[i * a_column + a_row]
                if rows > 2:
                    sum2 += strip * a[i * a_column + 2 * a_row]
                if rows > 3:
                    sum3 += strip * a[i * a_column + 3 * a_row]
            accumulate(out, j, count, sum0 + sum1 if rows == 1 else sum0, start)
            if rows > 1:
                accumulate(out, n + j, count, sum1, start)
            if rows > 2:
                accumulate(out, 2 * n + j, count, sum2, start)
            if rows > 3:
                accumulate(out, 3 * n + j, count, sum3, start)


@inline
def accumulate(out: Pointer, index: int, count: int, value: Lanes, terms_so_far: int) -> None:
    if terms_so_far:
        value += load(out, index, count, 0.0)
    store(out, index, count, value)


@subroutine
def multiply(
    a: Pointer,
    a_row: int,
    a_column: int,
    b: Pointer,
    out: Pointer,
    m: int,
    k: int,
    n: int,
    first: int,
    last: int,
) -> None:
    """Columns `first` to `last` of out[m, n] = a[m, k] @ b[k, n].

    `a_row` and `a_column` are the strides of `a`, so that it can be read transposed.
    """
    for row in range(0, m, ROW_GROUP):
        left, result = advance(a, row * a_row), advance(out, row * n)
        # A constant number of rows gives each case its own loop, free of tests.
        if m - row == 1:
            _multiply_rows(1, left, a_row, a_column, b, result, k, n, first, last)
        elif m - row == 2:
            _multiply_rows(2, left, a_row, a_column, b, result, k, n, first, last)
        elif m - row == 3:
            _multiply_rows(3, left, a_row, a_column, b, result, k, n, first, last)
        else:
            _multiply_rows(4, left, a_row, a_column, b, result, k, n, first, last)
