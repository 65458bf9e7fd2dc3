"""Launching reductions.cu."""

from __future__ import annotations

import numpy as np

from kernbench.kernels.reductions import peers, shapes
from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.cuda.source import Source, ceil_div, multiprocessors, pack_width
from kernbench.kernels.support.guard import on_cuda
from kernbench.kernels.support.libraries import cupy

_THREADS = 512
_PER_ROUND = _THREADS * 16
_ONE_BLOCK = 4 * _PER_ROUND
"""Up to this size a second launch costs more than further blocks save."""
SOURCE = Source(
    __file__,
    "reductions.cu",
    (f"reduce<{op}, {width}>" for op in ("Sum", "Max") for width in (1, 4)),
)


def reduce(op: str, x: Array, out: Array) -> None:
    """Two launches rather than atomics, so the order of a sum is always the same."""
    if x.size > _ONE_BLOCK:
        # No more than run at once, so that none is left to finish alone.
        blocks = min(ceil_div(x.size, _PER_ROUND), 2 * multiprocessors(x.device.id))
        partial = cupy.empty(blocks, np.float32)
        SOURCE.launch(f"reduce<{op}, {pack_width(x)}>", blocks, _THREADS, x, partial, x.size)
        x = partial
    SOURCE.launch(f"reduce<{op}, {pack_width(x)}>", 1, _THREADS, x, out, x.size)


@on_cuda(shapes.hsum, peers.hsum)
def hsum(x: Array, *, into: Array) -> None:
    reduce("Sum", x, into)


@on_cuda(shapes.hmax, peers.hmax)
def hmax(x: Array, *, into: Array) -> None:
    reduce("Max", x, into)
