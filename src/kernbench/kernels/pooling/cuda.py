"""Launching seqpool.cu."""

from __future__ import annotations

import numpy as np

from kernbench.kernels.pooling import peers, shapes
from kernbench.kernels.pooling.reference import POWERS
from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.cuda.offsets import on_device
from kernbench.kernels.support.cuda.source import Source, ceil_div
from kernbench.kernels.support.cuda.strips import LAYOUTS, THREADS, choose_strips
from kernbench.kernels.support.guard import on_cuda
from kernbench.kernels.support.libraries import cupy
from kernbench.kernels.support.offsets import Offsets

_ONE_BLOCK = 1 << 15
"""Elements in a strip above which it is first summed in slabs, so that more blocks share it."""
SOURCE = Source(__file__, "seqpool.cu", (f"pool<{width}, {across}>" for width, across in LAYOUTS))


@on_cuda(shapes.seqpool, peers.seqpool)
def seqpool(x: Array, *, pool_type: str = "sum", offsets: Offsets = None, into: Array) -> None:
    power, (rows, columns) = POWERS[pool_type], x.shape
    if offsets is not None:
        _pool(x, on_device(offsets), 0, 0, power, into, len(into))
        return
    if rows * 8 > _ONE_BLOCK:
        slab = max(1024, ceil_div(rows, 1024))
        partial = cupy.empty((ceil_div(rows, slab), columns), np.float32)
        _pool(x, None, slab, 1, 0.0, partial, len(partial))
        x = partial
    _pool(x, None, len(x), rows, power, into, 1)


def _pool(
    x: Array, offsets: Array, slab: int, counted: int, power: float, out: Array, sequences: int
) -> None:
    rows, columns = x.shape
    width, across, strips = choose_strips(x, rows // max(sequences, 1), sequences)
    arguments = (x, offsets, out, rows, columns, strips, slab, counted, np.float32(power))
    SOURCE.launch(f"pool<{width}, {across}>", sequences * strips, THREADS, *arguments)
