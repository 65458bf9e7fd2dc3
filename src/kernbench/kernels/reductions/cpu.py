"""The reductions in Numba."""

from __future__ import annotations

import numpy as np

from kernbench.kernels.reductions import peers, shapes
from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.checks import ShapeRule
from kernbench.kernels.support.cpu.bounds import can_write
from kernbench.kernels.support.cpu.caches import BEYOND_CACHE, BEYOND_CORE, NEXT_PAGE
from kernbench.kernels.support.cpu.compiler import INTEGER, LARGE, Compiled, compiled, inline, share
from kernbench.kernels.support.cpu.lanes import advance
from kernbench.kernels.support.cpu.sums import maximum, total, total_by_quarters
from kernbench.kernels.support.cpu.view import VIEW, View
from kernbench.kernels.support.guard import Function, declined

_CHUNK = 1 << 16
"""Large inputs are reduced in chunks of a fixed size, so threads do not change the result."""


@inline
def _fits(x: View, out: View, rank: int) -> bool:
    return bool(x.ndim >= 0 and out.ndim == rank and can_write(out, x))


@inline
def _chunk(x: View, out: View, index: int) -> tuple[Array, int]:
    """The last chunk takes all that is left."""
    left = x.size - index * _CHUNK
    return advance(x.data, index * _CHUNK), left if index == out.size - 1 else _CHUNK


@compiled(VIEW, VIEW, INTEGER)
def _sum(x: View, out: View, rank: int, part: int, parts: int) -> bool:
    if not _fits(x, out, rank):
        return False
    first, last = share(out.size, 1, part, parts)
    for index in range(first, last):
        start, size = _chunk(x, out, index)
        is_large = x.size >= BEYOND_CORE
        out.data[index] = total_by_quarters(start, size) if is_large else total(start, size)
    return True


@compiled(VIEW, VIEW, INTEGER)
def _max(x: View, out: View, rank: int, part: int, parts: int) -> bool:
    if not _fits(x, out, rank) or x.size == 0:
        return False
    first, last = share(out.size, 1, part, parts)
    for index in range(first, last):
        start, size = _chunk(x, out, index)
        out.data[index] = maximum(start, size, NEXT_PAGE // 2 if x.size >= BEYOND_CACHE else 0)
    return True


def _reduction(loop: Compiled, rule: ShapeRule, general: Function) -> Function:
    def reduce(x: Array, *, into: Array = None) -> Array:
        out = np.empty((), np.float32) if into is None else into
        if x.size < LARGE:
            done = loop.entry(x, out, 0, 0, 1)
        else:
            partial = np.empty(x.size // _CHUNK, np.float32)
            done = loop.threaded(x, partial, 1, 0, 1) and loop.entry(partial, out, 0, 0, 1)
        return out if done else declined(rule, general, x, into=into)

    return reduce


hsum = _reduction(_sum, shapes.hsum, peers.hsum)
hmax = _reduction(_max, shapes.hmax, peers.hmax)
