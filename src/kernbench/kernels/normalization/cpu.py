"""Softmax in Numba: three passes over each row, while it is in cache."""

from __future__ import annotations

import math

import numpy as np

from kernbench.kernels.normalization import peers, shapes
from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.cpu.bounds import can_map
from kernbench.kernels.support.cpu.compiler import compiled, inline, share
from kernbench.kernels.support.cpu.functions import exp_below_overflow
from kernbench.kernels.support.cpu.lanes import (
    LANES,
    Pointer,
    address,
    advance,
    lane_max,
    lane_sum,
    load,
    splat,
    store,
)
from kernbench.kernels.support.cpu.sums import SUM_BLOCK, maximum
from kernbench.kernels.support.cpu.view import VIEW, View
from kernbench.kernels.support.guard import declined


@inline
def _normalise(x: Pointer, out: Pointer, n: int) -> None:
    peak, total = splat(maximum(x, n)), 0.0
    for start in range(0, n, SUM_BLOCK):
        sums = splat(0.0)
        for i in range(start, min(start + SUM_BLOCK, n), LANES):
            e = exp_below_overflow(load(x, i, n - i, -math.inf) - peak)
            store(out, i, n - i, e)
            sums += e
        total += lane_sum(sums)
    factor = splat(1.0 / total)
    for i in range(0, n, LANES):
        store(out, i, n - i, load(out, i, n - i, 0.0) * factor)


@inline
def _normalise_in_registers(x: Pointer, out: Pointer, n: int, room: int) -> None:
    """May spoil `out` up to `room`, since a whole vector is quicker to write than part of one."""
    row = load(x, 0, n, -math.inf)
    e = exp_below_overflow(row - lane_max(row))  # A NaN reaches every output through the sum.
    store(out, 0, room, e / lane_sum(e))


@compiled(VIEW, VIEW)
def _softmax(x: View, out: View, part: int, parts: int) -> bool:
    if not can_map(x, out) or x.ndim == 0:
        return False
    n = x.shape[x.ndim - 1]
    first, last = share(x.size // max(n, 1), 1, part, parts)
    if n == 1:  # Each lane is a row, and its own maximum.
        for i in range(first, last, LANES):
            rows = load(x.data, i, last - i, 0.0)
            e = exp_below_overflow(rows - rows)
            store(out.data, i, last - i, e / e)
    elif n <= LANES:
        in_place = address(x.data) == address(out.data)
        for row in range(first, last):
            room = n if in_place else (last - row) * n
            _normalise_in_registers(advance(x.data, row * n), advance(out.data, row * n), n, room)
    else:
        for row in range(first, last):
            _normalise(advance(x.data, row * n), advance(out.data, row * n), n)
    return True


def softmax(x: Array, *, into: Array = None) -> Array:
    out = np.empty_like(x) if into is None else into
    if _softmax.sized(x.size)(x, out, 0, 1):
        return out
    return declined(shapes.softmax, peers.softmax, x, into=into)
