"""Matrix products over raw memory, in tiles whose sums stay in registers."""

from __future__ import annotations

from typing import TypeAlias

from numba.core import codegen, config

from kernbench.kernels.support.cpu.caches import rows_without_conflict
from kernbench.kernels.support.cpu.compiler import inline, subroutine
from kernbench.kernels.support.cpu.lanes import LANES, Lanes, Pointer, advance, load, splat
from kernbench.kernels.support.cpu.sums import accumulate, rows_per_pass

Four: TypeAlias = tuple[Lanes, Lanes, Lanes, Lanes]
"""Strips of columns, side by side. The compiler drops those that a tile does not store."""

ROW_GROUP = 4
"""Rows of a product whose sums fit the registers together."""

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# The sums that fit, and the terms that make up for storing them. AVX-512 does each term sooner.
_SUMS, _LEAST_DEPTH = (8, 32) if "+avx512f" in _FEATURES else (4, 8)
_ROW_DEPTH = 128


@inline
def _load(strips: int, b: Pointer, at: int, count: int) -> Four:
    first = second = third = fourth = load(b, at, count, 0.0)
    if strips > 1:
        second = load(b, at + LANES, LANES, 0.0)
    if strips > 2:
        third, fourth = load(b, at + 2 * LANES, LANES, 0.0), load(b, at + 3 * LANES, LANES, 0.0)
    return first, second, third, fourth


@inline
def _load_some(b: Pointer, at: int, count: int) -> Four:
    first = second = third = fourth = load(b, at, count, 0.0)
    if count > LANES:
        second = load(b, at + LANES, count - LANES, 0.0)
    if count > 2 * LANES:
        third = load(b, at + 2 * LANES, count - 2 * LANES, 0.0)
    if count > 3 * LANES:
        fourth = load(b, at + 3 * LANES, count - 3 * LANES, 0.0)
    return first, second, third, fourth


@inline
def _add(sums: Four, terms: Four, factor: float) -> Four:
    return (
        sums[0] + terms[0] * factor,
        sums[1] + terms[1] * factor,
        sums[2] + terms[2] * factor,
        sums[3] + terms[3] * factor,
    )


@inline
def _store(strips: int, out: Pointer, count: int, sums: Four, terms_so_far: int) -> None:
    accumulate(out, 0, count, sums[0], terms_so_far)
    if strips > 1:
        accumulate(out, LANES, LANES, sums[1], terms_so_far)
    if strips > 2:
        accumulate(out, 2 * LANES, LANES, sums[2], terms_so_far)
        accumulate(out, 3 * LANES, LANES, sums[3], terms_so_far)


@inline
def _tile(
    rows: int,
    strips: int,
    count: int,
    a: Pointer,
    a_row: int,
    a_column: int,
    b: Pointer,
    out: Pointer,
    n: int,
    start: int,
    stop: int,
) -> None:
    """Add the terms `start` to `stop` for 1, 2 or 4 strips. A lone one may be `count` wide."""
    zero = splat(0.0)
    sum0 = sum1 = sum2 = sum3 = (zero, zero, zero, zero)
    paired = start
    if rows * strips == 1:
        # One sum alone would wait on itself, so it gets a second.
        paired += (stop - start) // 2 * 2
        for i in range(start, paired, 2):
            sum0 = _add(sum0, _load(strips, b, i * n, count), a[i * a_column])
            sum1 = _add(sum1, _load(strips, b, (i + 1) * n, count), a[(i + 1) * a_column])
        sum0 = _add(sum0, sum1, 1.0)
    for i in range(paired, stop):
        terms = _load(strips, b, i * n, count)
        sum0 = _add(sum0, terms, a[i * a_column])
        if rows > 1:
            sum1 = _add(sum1, terms, a[i * a_column + a_row])
        if rows > 2:
            sum2 = _add(sum2, terms, a[i * a_column + 2 * a_row])
        if rows > 3:
            sum3 = _add(sum3, terms, a[i * a_column + 3 * a_row])
    _store(strips, out, count, sum0, start)
    if rows > 1:
        _store(strips, advance(out, n), count, sum1, start)
    if rows > 2:
        _store(strips, advance(out, 2 * n), count, sum2, start)
    if rows > 3:
        _store(strips, advance(out, 3 * n), count, sum3, start)


@inline
def _one_row(
    a: Pointer, a_column: int, b: Pointer, out: Pointer, k: int, n: int, width: int
) -> None:
    """Multiply one row by up to eight strips at once, reading b in the order in which it lies."""
    zero, half = splat(0.0), 4 * LANES
    for start in range(0, max(k, 1), _ROW_DEPTH):
        left = right = (zero, zero, zero, zero)
        for i in range(start, min(start + _ROW_DEPTH, k)):
            left = _add(left, _load(4, b, i * n, LANES), a[i * a_column])
            right = _add(right, _load_some(b, i * n + half, width - half), a[i * a_column])
        _store(4, out, LANES, left, start)
        for strip in range(4):
            at = half + strip * LANES
            accumulate(out, at, width - at, right[strip], start)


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
    strips, depth = min(4, _SUMS // rows), max(rows_per_pass(n), _LEAST_DEPTH)
    if n <= 8 * LANES:  # Twice as many of these rows still fit the first-level cache.
        depth = max(depth, 2 * _LEAST_DEPTH)
    depth = min(depth, rows_without_conflict(n))
    for start in range(0, max(k, 1), depth):
        stop, j = min(start + depth, k), first
        while strips > 1 and j + strips * LANES <= last:
            right, result = advance(b, j), advance(out, j)
            _tile(rows, strips, LANES, a, a_row, a_column, right, result, n, start, stop)
            j += strips * LANES
        while j < last:
            right, result = advance(b, j), advance(out, j)
            _tile(rows, 1, last - j, a, a_row, a_column, right, result, n, start, stop)
            j += LANES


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
        if m - row == 1 and 4 * LANES < last - first <= _SUMS * LANES:
            _one_row(left, a_column, advance(b, first), advance(result, first), k, n, last - first)
        elif m - row == 1:
            _multiply_rows(1, left, a_row, a_column, b, result, k, n, first, last)
        elif m - row == 2:
            _multiply_rows(2, left, a_row, a_column, b, result, k, n, first, last)
        elif m - row == 3:
            _multiply_rows(3, left, a_row, a_column, b, result, k, n, first, last)
        else:
            _multiply_rows(4, left, a_row, a_column, b, result, k, n, first, last)
