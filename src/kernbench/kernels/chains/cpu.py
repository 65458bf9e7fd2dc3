"""The chains fused in Numba. Every step is computed, forward and backward."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernbench.kernels.chains import peers, shapes
from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.cpu.compiler import FLOAT, INTEGER, compiled, inline, share
from kernbench.kernels.support.cpu.lanes import LANES, Pointer, advance, load, splat, store
from kernbench.kernels.support.cpu.products import multiply
from kernbench.kernels.support.cpu.view import VIEW, View
from kernbench.kernels.support.guard import on_cpu


@compiled(VIEW, FLOAT, FLOAT, INTEGER, VIEW, VIEW)
def _scale_chain(
    x: View, scale: float, bias: float, steps: int, out: View, dx: View, part: int, parts: int
) -> bool:
    first, last = share(x.size, LANES, part, parts)
    for i in range(first, last, LANES):
        value, gradient = load(x.data, i, last - i, 0.0), splat(1.0)
        for _ in range(steps):
            value = value * scale + bias
            gradient *= scale
        store(out.data, i, last - i, value)
        store(dx.data, i, last - i, gradient)
    return True


@inline
def _add_row(target: Pointer, row: Pointer, n: int) -> None:
    for j in range(0, n, LANES):
        store(target, j, n - j, load(target, j, n - j, 0.0) + load(row, j, n - j, 0.0))


@compiled(VIEW, VIEW, VIEW, VIEW, VIEW, VIEW, VIEW)
def _layers(
    weights: View,
    biases: View,
    states: View,
    gradients: View,
    flipped: View,
    dw: View,
    db: View,
    part: int,
    parts: int,
) -> bool:
    """From states[0] and gradients[-1]. Without biases, every layer has the same weights."""
    layers, m, n = states.shape[0] - 1, states.shape[1], states.shape[2]
    is_shared, size = biases.ndim < 0, m * n
    stride = 0 if is_shared else n * n
    for layer in range(layers):
        before, after = advance(states.data, layer * size), advance(states.data, (layer + 1) * size)
        multiply(before, n, 1, advance(weights.data, layer * stride), after, m, n, n, 0, n)
        for row in range(0 if is_shared else m):
            _add_row(advance(after, row * n), advance(biases.data, layer * n), n)
    for layer in range(layers - 1, -1, -1):
        above = advance(gradients.data, (layer + 1) * size)
        if not is_shared or layer == layers - 1:
            for i in range(n):
                for j in range(n):
                    flipped.data[j * n + i] = weights.data[layer * stride + i * n + j]
        multiply(above, n, 1, flipped.data, advance(above, -size), m, n, n, 0, n)
        if not is_shared:
            before = advance(states.data, layer * size)
            multiply(before, 1, n, above, advance(dw.data, layer * stride), n, m, n, 0, n)
            for row in range(m):
                _add_row(advance(db.data, layer * n), advance(above, row * n), n)
    if is_shared:
        multiply(states.data, 1, n, advance(gradients.data, size), dw.data, n, layers * m, n, 0, n)
    return True


def _run_layers(
    x: Array, weights: Array, biases: Array, layers: int, dx: Array, dw: Array, db: Array
) -> Array:
    states, gradients = np.empty((2, layers + 1, *x.shape), np.float32)
    states[0], gradients[-1] = x, 1
    flipped = np.empty(weights.shape[-2:], np.float32)
    _layers.entry(weights, biases, states, gradients, flipped, dw, db, 0, 1)
    dx[...] = gradients[0]
    return states[-1]


@on_cpu(shapes.scale_chain, peers.scale_chain)
def scale_chain(x: Array, *, scale: float, bias: float, steps: int, into: Any) -> None:
    _scale_chain.sized(x.size * int(steps))(x, scale, bias, steps, *into, 0, 1)


@on_cpu(shapes.matmul_chain, peers.matmul_chain)
def matmul_chain(x: Array, y: Array, *, steps: int, into: Any) -> None:
    out, dx, dy = into
    out[...] = _run_layers(x, y, None, steps, dx, dy, None)


@on_cpu(shapes.mlp, peers.mlp)
def mlp(x: Array, weights: Array, biases: Array, *, into: Any) -> None:
    out, dx, dw, db = into
    db.fill(0)
    _run_layers(x, weights, biases, len(weights), dx, dw, db).sum(out=out)
