"""seqpool in Numba."""

from __future__ import annotations

import numpy as np

from kernbench.kernels.pooling import peers, shapes
from kernbench.kernels.pooling.reference import POWERS
from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.cpu.bounds import can_write, is_vector
from kernbench.kernels.support.cpu.caches import BEYOND_CORE
from kernbench.kernels.support.cpu.compiler import (
    FLOAT,
    INDICES,
    compiled,
    inline,
    share,
    subroutine,
)
from kernbench.kernels.support.cpu.lanes import LANES, Pointer, advance, load, splat, store
from kernbench.kernels.support.cpu.sums import (
    QUARTERS,
    accumulate,
    add_quarters,
    rows_per_pass,
    total,
)
from kernbench.kernels.support.cpu.view import VIEW, View
from kernbench.kernels.support.guard import declined, on_cpu
from kernbench.kernels.support.offsets import Offsets, on_host


@inline
def _add_rows(x: Pointer, rows: int, width: int, out: Pointer, first: int, last: int) -> None:
    depth = rows_per_pass(width)
    for start in range(0, max(rows, 1), depth):
        for j in range(first, last, LANES):
            sums, stop = splat(0.0), min(start + depth, rows)
            for row in range(start, stop - 1, 2):
                at = row * width + j
                sums += load(x, at, last - j, 0.0) + load(x, at + width, last - j, 0.0)
            if stop % 2:
                sums += load(x, (stop - 1) * width + j, last - j, 0.0)
            accumulate(out, j, last - j, sums, start)


@subroutine
def _pool(
    x: Pointer, rows: int, width: int, power: float, out: Pointer, first: int, last: int
) -> None:
    """Columns `first` to `last` of one sequence."""
    if width == 1 and first < last:
        out[0] = total(x, rows)
    else:
        # The order of the sum goes by the matrix alone, so that threads do not change the result.
        passes = rows // QUARTERS if rows * width >= BEYOND_CORE and width > 256 else 0
        gap = passes * width
        _add_rows(advance(x, QUARTERS * gap), rows - QUARTERS * passes, width, out, first, last)
        for row in range(passes):
            for j in range(first, last, LANES):
                accumulate(out, j, last - j, add_quarters(x, row * width + j, last - j, gap), True)
    if power:
        divisor = splat(float(max(rows, 1)) ** power)
        for j in range(first, last, LANES):
            store(out, j, last - j, load(out, j, last - j, 0.0) / divisor)


@compiled(VIEW, FLOAT, VIEW)
def _whole(x: View, power: float, out: View, part: int, parts: int) -> bool:
    if not (x.ndim == 2 and is_vector(out, x.shape[1]) and can_write(out, x)):
        return False
    first, last = share(out.size, LANES, part, parts)
    _pool(x.data, x.shape[0], out.size, power, out.data, first, last)
    return True


@compiled(VIEW, INDICES, FLOAT, VIEW)
def _each(x: View, offsets: Array, power: float, out: View, part: int, parts: int) -> bool:
    width = x.shape[1]
    first, last = share(out.shape[0], 1, part, parts)
    for s in range(first, last):
        rows, pooled = advance(x.data, offsets[s] * width), advance(out.data, s * width)
        _pool(rows, offsets[s + 1] - offsets[s], width, power, pooled, 0, width)
    return True


@on_cpu(shapes.seqpool, peers.seqpool)
def _ragged(x: Array, *, pool_type: str, offsets: Offsets, into: Array) -> None:
    _each.sized(x.size)(x, on_host(offsets), POWERS[pool_type], into, 0, 1)


def seqpool(
    x: Array, *, pool_type: str = "sum", offsets: Offsets = None, into: Array = None
) -> Array:
    if offsets is not None:
        return _ragged(x, pool_type=pool_type, offsets=offsets, into=into)
    out = np.empty(x.shape[1:], np.float32) if into is None else into
    if pool_type in POWERS and _whole.sized(x.size)(x, POWERS[pool_type], out, 0, 1):
        return out
    return declined(shapes.seqpool, peers.seqpool, x, pool_type=pool_type, into=into)
