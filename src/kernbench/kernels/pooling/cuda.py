"""Launching seqpool.cu."""

from __future__ import annotations

import numpy as np

from kernbench.kernels.pooling import peers, shapes
from kernbench.kernels.pooling.reference import POWERS
from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.cuda.code import on_cuda
from kernbench.kernels.support.cuda.offsets import on_device
from kernbench.kernels.support.cuda.packs import (
    PACKINGS,
    WIDEST,
    pack_width,
    stored_type,
)
from kernbench.kernels.support.cuda.source import CLUSTER, Launches, Source, ceil_div, has_clusters
from kernbench.kernels.support.cuda.strips import ACROSS, THREADS, choose_strips
from kernbench.kernels.support.libraries import cupy
from kernbench.kernels.support.offsets import Offsets

_ONE_BLOCK = 4096
"""Rows above which a strip is first summed in slabs, so that more blocks share it."""
_TALL, _FEW_STRIPS = 2048, 32
"""Above this height a cluster shares a strip, if there are too few of them to occupy the card."""
_LAYOUTS = [(stored, width, across) for stored, width in PACKINGS for across in ACROSS[width]]
SOURCE = Source(
    __file__,
    "seqpool.cu",
    [
        f"pool<{stored}, {width}, {across}, {result}>"
        for stored, width, across in _LAYOUTS + [(stored, 1, 1) for stored in WIDEST]
        # Partial sums are floats.
        for result in (WIDEST if stored == "float" else (stored, "float"))
    ]
    + [f"shared_strips<{stored}, {width}, {ACROSS[width][0]}>" for stored, width in PACKINGS],
)


@on_cuda(shapes.seqpool, peers.seqpool)
def seqpool(x: Array, *, pool_type: str = "sum", offsets: Offsets = None, into: Array) -> Launches:
    power, (rows, columns) = POWERS[pool_type], x.shape
    if offsets is not None:
        return _pool(x, on_device(offsets), 0, 0, power, into, len(into))
    width = pack_width(x, row=columns)
    across = ACROSS[width][0]
    strips = ceil_div(columns, width * across)
    is_tall_and_narrow = (
        _TALL < rows <= CLUSTER * _ONE_BLOCK and columns > 1 and strips <= _FEW_STRIPS
    )
    if is_tall_and_narrow and has_clusters(x.device.id):
        kernel = f"shared_strips<{stored_type(x)}, {width}, {across}>"
        arguments = (x, into, rows, columns, ceil_div(rows, CLUSTER), np.float32(power))
        return SOURCE.launch(kernel, strips * CLUSTER, THREADS, *arguments)
    if rows <= _ONE_BLOCK:
        return _pool(x, None, rows, rows, power, into, 1)
    slab = max(1024, ceil_div(rows, 1024))
    partial = cupy.empty((ceil_div(rows, slab), columns), np.float32)
    first = _pool(x, None, slab, 1, 0.0, partial, len(partial))
    return first + _pool(partial, None, len(partial), rows, power, into, 1)


def _pool(
    x: Array, offsets: Array, slab: int, counted: int, power: float, out: Array, sequences: int
) -> Launches:
    rows, columns = x.shape
    width, across, strips = choose_strips(x, rows // max(sequences, 1), sequences)
    arguments = (x, offsets, out, rows, columns, strips, slab, counted, np.float32(power))
    kernel = f"pool<{stored_type(x)}, {width}, {across}, {stored_type(out)}>"
    return SOURCE.launch(kernel, sequences * strips, THREADS, *arguments)
