"""Launching reductions.cu."""

from __future__ import annotations

import numpy as np

from kernbench.kernels.reductions import peers, shapes
from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.cuda.code import on_cuda
from kernbench.kernels.support.cuda.packs import PACKINGS, pack_width, stored_type
from kernbench.kernels.support.cuda.source import (
    CLUSTER,
    Launches,
    Source,
    ceil_div,
    has_clusters,
    multiprocessors,
)
from kernbench.kernels.support.libraries import cupy

_MOST_THREADS, _MOST_PARTS = 512, 288
"""As in reductions.cu."""
_BYTES_PER_BLOCK = 1 << 14
"""The least that is worth a block of its own."""
_ONE_BLOCK, _ONE_CLUSTER = 1 << 15, 3 << 18
"""Up to these many bytes, more blocks save less than it costs to join their results."""
_FEW_THREADS, _FOR_FEW_THREADS = 256, 1 << 23
"""Up to these many bytes, starting the threads takes longer than reading the array."""
SOURCE = Source(
    __file__,
    "reductions.cu",
    (
        kernel
        for op in ("Sum", "Max")
        for stored, width in PACKINGS
        for kernel in (
            f"by_blocks<{op}, {stored}, {width}, {stored}, {_MOST_THREADS}>",
            f"by_blocks<{op}, {stored}, {width}, float, {_MOST_THREADS}>",
            f"by_blocks<{op}, {stored}, {width}, float, {_FEW_THREADS}>",
            f"shared_array<{op}, {stored}, {width}>",
            f"join<{op}, {stored}>",
        )
    ),
)


def reduce(op: str, x: Array, out: Array) -> Launches:
    """Reduce `x` into `out` without atomics, so that the order of a sum is always the same."""
    stored, device = stored_type(x), x.device.id
    form = f"{op}, {stored}, {pack_width(x)}"

    def by_blocks(result: str, blocks: int, threads: int, into: Array) -> Launches:
        kernel = f"by_blocks<{form}, {result}, {threads}>"
        return SOURCE.launch(kernel, blocks, threads, x, into, x.size)

    if x.nbytes <= _ONE_BLOCK:
        return by_blocks(stored, 1, _MOST_THREADS, out)
    if x.nbytes <= _ONE_CLUSTER and has_clusters(device):
        return SOURCE.launch(f"shared_array<{form}>", CLUSTER, _MOST_THREADS, x, out, x.size)
    threads, each = (_FEW_THREADS, 1) if x.nbytes <= _FOR_FEW_THREADS else (_MOST_THREADS, 2)
    # No more than run at once, so that none is left to finish alone.
    blocks = min(ceil_div(x.nbytes, _BYTES_PER_BLOCK), each * multiprocessors(device), _MOST_PARTS)
    parts = cupy.empty(blocks, np.float32)
    first = by_blocks("float", blocks, threads, parts)
    return first + SOURCE.launch(f"join<{op}, {stored}>", 1, 32, parts, out, blocks)


@on_cuda(shapes.hsum, peers.hsum)
def hsum(x: Array, *, into: Array) -> Launches:
    return reduce("Sum", x, into)


@on_cuda(shapes.hmax, peers.hmax)
def hmax(x: Array, *, into: Array) -> Launches:
    return reduce("Max", x, into)
