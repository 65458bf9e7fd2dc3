"""What the elementwise kernels compute."""

from __future__ import annotations

import numpy as np

from kernbench.kernels.support.activations import sigmoid
from kernbench.kernels.support.arrays import Array


def vmul(x: Array, y: Array) -> Array:
    """Multiply `x` by `y`, an array of the same shape."""
    return x * y


def vadd(x: Array, y: Array) -> Array:
    """Add `x` and `y`, an array of the same shape."""
    return x + y


def vsub(x: Array, y: Array) -> Array:
    """Subtract from `x` the array `y`, of the same shape."""
    return x - y


def vaddrelu(x: Array, y: Array) -> Array:
    """Add `x` and `y`, an array of the same shape, and raise negative sums to 0."""
    return np.maximum(x + y, 0)


def vscal(x: Array, *, a: float) -> Array:
    """Multiply each element of `x` by the number `a`."""
    return a * x


def vaddbias(x: Array, *, a: float) -> Array:
    """Add the number `a` to each element of `x`."""
    return a + x


def videntity(x: Array) -> Array:
    """Copy `x`."""
    return np.copy(x)


def vsquare(x: Array) -> Array:
    """Square each element of `x`."""
    return x * x


def vexp(x: Array) -> Array:
    """Take the exponential of each element of `x`."""
    return np.exp(x)


def vsigmoid(x: Array) -> Array:
    """Take the logistic sigmoid of each element of `x`."""
    return sigmoid(x)


def vtanh(x: Array) -> Array:
    """Take the hyperbolic tangent of each element of `x`."""
    return np.tanh(x)


def relu(x: Array) -> Array:
    """Keep `x` where it is above 0, and give 0 elsewhere, for NaN too."""
    return np.where(x > 0, x, 0)


def relu_grad(out: Array, dout: Array) -> Array:
    """Keep the gradient `dout` where relu's output `out` is above 0, and give 0 elsewhere."""
    return np.where(out > 0, dout, 0)


vrelu = relu
