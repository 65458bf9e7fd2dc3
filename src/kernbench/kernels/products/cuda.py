"""Launching matmul.cu."""

from __future__ import annotations

from kernbench.kernels.products import peers, shapes
from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.cuda.source import Source, ceil_div, power_of_two
from kernbench.kernels.support.cuda.strips import LAYOUTS, THREADS, choose_strips
from kernbench.kernels.support.guard import on_cuda

_GROUPS = (1, 2, 4)
SOURCE = Source(
    __file__,
    "matmul.cu",
    (f"few_rows<{rows}, {width}, {across}>" for rows in _GROUPS for width, across in LAYOUTS),
)


@on_cuda(shapes.matmul, peers.matmul)
def matmul(a: Array, b: Array, *, into: Array) -> None:
    (m, k), n = a.shape, b.shape[1]
    rows = min(power_of_two(m), _GROUPS[-1])
    groups = ceil_div(m, rows)
    width, across, strips = choose_strips(b, k, groups)
    kernel = f"few_rows<{rows}, {width}, {across}>"
    SOURCE.launch(kernel, groups * strips, THREADS, a, b, into, m, k, n, strips)
