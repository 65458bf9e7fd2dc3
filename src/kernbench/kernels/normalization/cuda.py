"""Launching softmax.cu."""

from __future__ import annotations

import numpy as np

from kernbench.kernels.normalization import peers, shapes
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
    power_of_two,
)
from kernbench.kernels.support.libraries import cupy

_WARP, _MOST_THREADS = 32, 1024
_VALUES = {1: (1, 4, 16), 4: (4, 16, 32), 8: (8, 16, 32)}
"""How many values of a row one thread can hold without spilling, by values per access."""
_CLUSTER_VALUES = {1: (16,), 4: (16, 32), 8: (32, 64)}
_CHUNK_THREADS, _CHUNK = 512, 512 * 16
_FILLS_THE_CARD = 1 << 19
SOURCE = Source(
    __file__,
    "softmax.cu",
    (
        kernel
        for stored, width in PACKINGS
        for kernel in (
            *(f"whole_rows<{stored}, {width}, {values}>" for values in _VALUES[width]),
            *(f"shared_rows<{stored}, {width}, {values}>" for values in _CLUSTER_VALUES[width]),
            *(f"{step}_chunks<{stored}, {width}>" for step in ("measure", "normalise")),
        )
    ),
)


@on_cuda(shapes.softmax, peers.softmax, in_place=True)
def softmax(x: Array, *, into: Array) -> Launches:
    if not x.size:
        return []
    n = x.shape[-1]
    rows, width = x.size // n, pack_width(x, into, row=n)
    packing, most = f"{stored_type(x)}, {width}", _VALUES[width][-1]
    if _suits_a_cluster(rows, n, width, x.device.id):
        choices = _CLUSTER_VALUES[width]
        # Small blocks, so that some load while others wait for their cluster.
        values = choices[0] if n <= CLUSTER * 256 * choices[0] else choices[-1]
        kernel, team = f"shared_rows<{packing}, {values}>", _threads(ceil_div(n, CLUSTER * values))
        return SOURCE.launch(kernel, rows * CLUSTER, team, x, into, n)
    if n <= _MOST_THREADS * most:
        values = 1 if n == 1 else min(max(_values_per_thread(rows, n), width), most)
        team = _threads(ceil_div(n, values))
        teams = 128 // team if team <= _WARP else 1
        kernel = f"whole_rows<{packing}, {values}>"
        return SOURCE.launch(kernel, ceil_div(rows, teams), (team, teams), x, into, rows, n)
    chunks = ceil_div(n, _CHUNK)
    summaries, grid = cupy.empty((rows, chunks, 2), np.float32), (rows * chunks, _CHUNK_THREADS)
    first = SOURCE.launch(f"measure_chunks<{packing}>", *grid, x, summaries, n, chunks)
    return first + SOURCE.launch(
        f"normalise_chunks<{packing}>", *grid, x, summaries, into, n, chunks
    )


def _suits_a_cluster(rows: int, n: int, width: int, device: int) -> bool:
    """Where a row would need one of the largest blocks, or leave most of the card idle."""
    shortest = 8192 if rows * CLUSTER <= multiprocessors(device) else 768 * _VALUES[width][-1]
    longest = CLUSTER * _MOST_THREADS * _CLUSTER_VALUES[width][-1]
    return shortest <= n <= longest and has_clusters(device)


def _threads(at_least: int) -> int:
    return power_of_two(at_least) if at_least <= _WARP else _WARP * ceil_div(at_least, _WARP)


def _values_per_thread(rows: int, n: int) -> int:
    """Few for a small input, whose time is one thread's latency; else enough to fill the bus."""
    if n <= 128 or (n <= 2048 and rows * n < _FILLS_THE_CARD):
        return 4
    return 16 if n <= 512 or (n <= 16384 and rows * n < _FILLS_THE_CARD) else 32
