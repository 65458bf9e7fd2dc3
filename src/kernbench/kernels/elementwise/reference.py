"""What the elementwise kernels compute."""

from __future__ import annotations

import numpy as np

from kernbench.kernels.support.activations import sigmoid
from kernbench.kernels.support.arrays import Array


def vmul(x: Array, y: Array) -> Array:
    return x * y


def vadd(x: Array, y: Array) -> Array:
    return x + y


def vsub(x: Array, y: Array) -> Array:
    return x - y


def vaddrelu(x: Array, y: Array) -> Array:
    return np.maximum(x + y, 0)


def vscal(x: Array, *, a: float) -> Array:
    return a * x


def vaddbias(x: Array, *, a: float) -> Array:
    return a + x


def videntity(x: Array) -> Array:
    return np.copy(x)


def vsquare(x: Array) -> Array:
    return x * x


def vexp(x: Array) -> Array:
    return np.exp(x)


def vsigmoid(x: Array) -> Array:
    return sigmoid(x)


def vtanh(x: Array) -> Array:
    return np.tanh(x)


def relu(x: Array) -> Array:
    """NaN gives 0."""
    return np.where(x > 0, x, 0)


def relu_grad(out: Array, dout: Array) -> Array:
    """Takes the forward output. The slope at 0 is 0."""
    return np.where(out > 0, dout, 0)


vrelu = relu
