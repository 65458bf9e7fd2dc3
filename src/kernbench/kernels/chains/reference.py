"""What the chains compute. Only operators and methods are used, so CuPy arrays work too."""

from __future__ import annotations

import numpy as np

from kernbench.kernels.support.arrays import Array


def scale_chain(x: Array, *, scale: float, bias: float, steps: int) -> tuple[Array, Array]:
    """Set `x` to `scale` * x + `bias`, `steps` times, and give the result and its gradient dx."""
    out, dx = x.copy(), np.ones_like(x)
    for _ in range(steps):
        out = out * scale + bias
    for _ in range(steps):
        dx = dx * scale
    return out, dx


def matmul_chain(x: Array, y: Array, *, steps: int) -> tuple[Array, Array, Array]:
    """Set `x` [m, n] to x @ `y`, `steps` times, and give the result and its gradients dx and dy."""
    states = [x.copy()]
    for _ in range(steps):
        states.append(states[-1] @ y)
    dx, dy = np.ones_like(x), np.zeros_like(y)
    for state in reversed(states[:-1]):
        dy += state.T @ dx
        dx = dx @ y.T
    return states[-1], dx, dy


def mlp(x: Array, weights: Array, biases: Array) -> tuple[Array, Array, Array, Array]:
    """Run `x` [m, n] through linear layers, and give the result's sum and its dx, dw and db.

    `weights` is [layers, n, n], and `biases` is [layers, n].
    """
    states = [x]
    for w, b in zip(weights, biases, strict=True):
        states.append(states[-1] @ w + b)
    dx, dw, db = np.ones_like(x), np.empty_like(weights), np.empty_like(biases)
    for layer in reversed(range(len(weights))):
        dw[layer] = states[layer].T @ dx
        db[layer] = dx.sum(axis=0)
        dx = dx @ weights[layer].T
    return states[-1].sum(), dx, dw, db
