"""Launching chains.cu."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernbench.kernels.chains import peers, shapes
from kernbench.kernels.reductions.cuda import reduce
from kernbench.kernels.support.arrays import FLOAT32, Array
from kernbench.kernels.support.cuda.code import on_cuda
from kernbench.kernels.support.cuda.source import Launches, Source, ceil_div, power_of_two
from kernbench.kernels.support.libraries import cupy

_THREADS, _WARP = 256, 32
SOURCE = Source(
    __file__,
    "chains.cu",
    ["scale_chain", "walk_wide_layers", "weight_gradients"]
    + [f"walk_layers<{width}>" for width in (2, 4, 8, 16, 32)],
)


@on_cuda(shapes.scale_chain, peers.scale_chain, dtypes=FLOAT32)
def scale_chain(x: Array, *, scale: float, bias: float, steps: int, into: Any) -> Launches:
    arguments = (x, np.float32(scale), np.float32(bias), int(steps), *into, x.size)
    return SOURCE.launch("scale_chain", ceil_div(x.size, _THREADS), _THREADS, *arguments)


@on_cuda(shapes.matmul_chain, peers.matmul_chain, dtypes=FLOAT32, when=shapes.is_narrow)
def matmul_chain(x: Array, y: Array, *, steps: int, into: Any) -> None:
    out, dx, dy = into
    states, gradients = _walk(x, y, None, int(steps), out, dx)
    # With shared weights, all steps together are one layer with many rows.
    _weight_gradients(states, gradients, dy, None, 1, int(steps) * len(x), _THREADS)


@on_cuda(shapes.mlp, peers.mlp, dtypes=FLOAT32, when=shapes.is_narrow)
def mlp(x: Array, weights: Array, biases: Array, *, into: Any) -> None:
    out, dx, dw, db = into
    last = cupy.empty_like(x)
    states, gradients = _walk(x, weights, biases, len(weights), last, dx)
    _weight_gradients(states, gradients, dw, db, len(weights), len(x), 1)
    reduce("Sum", last, out)


def _walk(
    x: Array, weights: Array, biases: Array, layers: int, out: Array, dx: Array
) -> tuple[Array, Array]:
    """Each layer's input, and the gradient at its output."""
    m, n = x.shape
    states, gradients = (cupy.empty((layers, m, n), np.float32) for _ in range(2))
    stride = 0 if biases is None else n * n
    arguments = (x, weights, biases, states, gradients, out, dx, layers, m, n, stride)
    kernel = f"walk_layers<{max(power_of_two(n), 2)}>" if n <= _WARP else "walk_wide_layers"
    SOURCE.launch(kernel, 2 * m, _THREADS, *arguments)
    return states, gradients


def _weight_gradients(
    states: Array, gradients: Array, dw: Array, db: Array, layers: int, rows: int, team: int
) -> None:
    n, teams = dw.shape[-1], _THREADS // team
    blocks = ceil_div(layers * (n + 1) * n, teams)
    SOURCE.launch(
        "weight_gradients", blocks, (team, teams), states, gradients, dw, db, layers, rows, n
    )
