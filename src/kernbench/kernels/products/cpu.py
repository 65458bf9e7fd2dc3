"""matmul in Numba, for few rows: b is read once, and never packed as BLAS would."""

from __future__ import annotations

import numpy as np

from kernbench.kernels.products import peers, shapes
from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.cpu.bounds import can_write
from kernbench.kernels.support.cpu.compiler import compiled, inline, share
from kernbench.kernels.support.cpu.lanes import LANES, Pointer, advance, lane_sum, load, splat
from kernbench.kernels.support.cpu.products import multiply
from kernbench.kernels.support.cpu.sums import SUM_BLOCK
from kernbench.kernels.support.cpu.view import VIEW, View
from kernbench.kernels.support.guard import declined


@inline
def _dot(a: Pointer, b: Pointer, size: int) -> float:
    result = 0.0
    for start in range(0, size, SUM_BLOCK):
        sums = splat(0.0)
        for i in range(start, min(start + SUM_BLOCK, size), LANES):
            sums += load(a, i, size - i, 0.0) * load(b, i, size - i, 0.0)
        result += lane_sum(sums)
    return result


@compiled(VIEW, VIEW, VIEW)
def _matmul(a: View, b: View, out: View, part: int, parts: int) -> bool:
    if not (a.ndim == b.ndim == out.ndim == 2 and can_write(out, a) and can_write(out, b)):
        return False
    m, k, n = a.shape[0], a.shape[1], b.shape[1]
    if b.shape[0] != k or out.shape[0] != m or out.shape[1] != n:
        return False
    first, last = share(n, LANES, part, parts)
    if n == 1 and first < last:
        for row in range(m):
            out.data[row] = _dot(advance(a.data, row * k), b.data, k)
    else:
        multiply(a.data, k, 1, b.data, out.data, m, k, n, first, last)
    return True


def matmul(a: Array, b: Array, *, into: Array = None) -> Array:
    out = np.empty(a.shape[:1] + b.shape[1:], np.float32) if into is None else into
    if _matmul.sized(b.size)(a, b, out, 0, 1):
        return out
    return declined(shapes.matmul, peers.matmul, a, b, into=into)
