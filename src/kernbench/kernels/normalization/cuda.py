"""Launching softmax.cu."""

from __future__ import annotations

import numpy as np

from kernbench.kernels.normalization import peers, shapes
from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.cuda.source import Source, ceil_div, pack_width, power_of_two
from kernbench.kernels.support.guard import on_cuda
from kernbench.kernels.support.libraries import cupy

_WARP = 32
_VALUES = {1: (1, 4, 16), 4: (4, 16, 32)}
"""How many values of a row one thread can hold without spilling, by floats per access."""
_CHUNK_THREADS, _CHUNK = 512, 512 * 16
_FILLS_THE_CARD = 1 << 19
SOURCE = Source(
    __file__,
    "softmax.cu",
    [f"whole_rows<{width}, {values}>" for width in (1, 4) for values in _VALUES[width]]
    + [f"{step}_chunks<{width}>" for width in (1, 4) for step in ("measure", "normalise")],
)


@on_cuda(shapes.softmax, peers.softmax, in_place=True)
def softmax(x: Array, *, into: Array) -> None:
    if not x.size:
        return
    n = x.shape[-1]
    rows, width = x.size // n, pack_width(x, into, row=n)
    if n <= 1024 * (most := _VALUES[width][-1]):
        values = 1 if n == 1 else min(_values_per_thread(rows, n), most)
        team = power_of_two(ceil_div(n, values))
        teams = 128 // team if team <= _WARP else 1
        kernel = f"whole_rows<{width}, {values}>"
        SOURCE.launch(kernel, ceil_div(rows, teams), (team, teams), x, into, rows, n)
    else:
        chunks = ceil_div(n, _CHUNK)
        summaries = cupy.empty((rows, chunks, 2), np.float32)
        blocks = rows * chunks
        SOURCE.launch(f"measure_chunks<{width}>", blocks, _CHUNK_THREADS, x, summaries, n, chunks)
        SOURCE.launch(
            f"normalise_chunks<{width}>", blocks, _CHUNK_THREADS, x, summaries, into, n, chunks
        )


def _values_per_thread(rows: int, n: int) -> int:
    """Few for a small input, whose time is one thread's latency; else enough to fill the bus."""
    if n <= 128 or (n <= 2048 and rows * n < _FILLS_THE_CARD):
        return 4
    return 16 if n <= 4096 or (n <= 16384 and rows * n < _FILLS_THE_CARD) else 32
