"""Launching matmul.cu."""

from __future__ import annotations

from kernbench.kernels.products import peers, shapes
from kernbench.kernels.support.arrays import FLOAT32, Array
from kernbench.kernels.support.cuda.code import on_cuda
from kernbench.kernels.support.cuda.packs import pack_width
from kernbench.kernels.support.cuda.source import (
    Launches,
    Source,
    ceil_div,
    multiprocessors,
    power_of_two,
)
from kernbench.kernels.support.cuda.strips import ACROSS, THREADS, choose_strips

_FEW_ROWS, _TILED_ROWS = (1, 2, 4), (4, 8, 16)
_TILE, _TILED_THREADS = 32, 512
"""As in matmul.cu."""
_DEEPEST = 4096
"""One block walks the whole depth, which a deeper product should spread over many."""
_WIDE = 2048
"""From this many columns, strips of a tile's width occupy the card."""
SOURCE = Source(
    __file__,
    "matmul.cu",
    [f"tiled_rows<{rows}>" for rows in _TILED_ROWS]
    + [f"few_rows<{rows}, 1, 1>" for rows in _FEW_ROWS]
    + [
        f"few_rows<{rows}, {width}, {across}>"
        for rows in _FEW_ROWS
        for width in (1, 4)
        for across in ACROSS[width]
    ],
)


def _has_few_rows(a: Array, b: Array) -> bool:
    (m, k), n = a.shape, b.shape[1]
    if n >= _WIDE and n % 4 == 0:
        return bool(m <= _TILED_ROWS[-1])
    return bool(m <= _FEW_ROWS[-1] and k <= _DEEPEST)


def _suits_tiles(m: int, k: int, n: int, device: int) -> bool:
    """For few rows only if all blocks run at once, and each warp has tiles to take."""
    fills_once = n <= _TILE * multiprocessors(device) and k >= 2 * _TILED_THREADS
    return n >= _WIDE and (m > _FEW_ROWS[-1] or (m > 0 and fills_once))


@on_cuda(shapes.matmul, peers.matmul, dtypes=FLOAT32, when=_has_few_rows)
def matmul(a: Array, b: Array, *, into: Array) -> Launches:
    (m, k), n = a.shape, b.shape[1]
    if _suits_tiles(m, k, n, b.device.id) and pack_width(b, row=n) > 1:
        kernel = f"tiled_rows<{max(power_of_two(m), _TILED_ROWS[0])}>"
        return SOURCE.launch(kernel, ceil_div(n, _TILE), _TILED_THREADS, a, b, into, m, k, n)
    rows = min(power_of_two(m), _FEW_ROWS[-1])
    groups = ceil_div(m, rows)
    width, across, strips = choose_strips(b, k, groups)
    kernel = f"few_rows<{rows}, {width}, {across}>"
    return SOURCE.launch(kernel, groups * strips, THREADS, a, b, into, m, k, n, strips)
