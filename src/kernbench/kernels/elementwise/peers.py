"""The elementwise kernels on NumPy or CuPy arrays."""

from __future__ import annotations

import numpy as np

from kernbench.kernels.elementwise import reference
from kernbench.kernels.support.arrays import Array, deliver, dtype_name


def vmul(x: Array, y: Array, *, into: Array = None) -> Array:
    return np.multiply(x, y, into)


def vadd(x: Array, y: Array, *, into: Array = None) -> Array:
    return np.add(x, y, into)


def vsub(x: Array, y: Array, *, into: Array = None) -> Array:
    return np.subtract(x, y, into)


def vaddrelu(x: Array, y: Array, *, into: Array = None) -> Array:
    return np.maximum(np.add(x, y, into), 0, out=into)


def vscal(x: Array, *, a: float, into: Array = None) -> Array:
    return np.multiply(x, a, into) if into is not None else _kept_narrow(x * a, x)


def vaddbias(x: Array, *, a: float, into: Array = None) -> Array:
    return np.add(x, a, into) if into is not None else _kept_narrow(x + a, x)


def videntity(x: Array, *, into: Array = None) -> Array:
    if into is None:
        return x.copy()
    np.copyto(into, x)
    return into


def vsquare(x: Array, *, into: Array = None) -> Array:
    return np.square(x, into)


def vexp(x: Array, *, into: Array = None) -> Array:
    return np.exp(x, into)


def vsigmoid(x: Array, *, into: Array = None) -> Array:
    exp = np.exp(np.negative(x, into), into)
    return np.reciprocal(np.add(exp, 1, into), into)


def vtanh(x: Array, *, into: Array = None) -> Array:
    return np.tanh(x, into)


def relu(x: Array, *, into: Array = None) -> Array:
    return np.fmax(x, 0, out=into)  # Unlike maximum, it sends NaN to 0.


def relu_grad(out: Array, dout: Array, *, into: Array = None) -> Array:
    dx = reference.relu_grad(out, dout)
    return deliver(dx, into) if into is not None else _kept_narrow(dx, dout)


def _kept_narrow(result: Array, x: Array) -> Array:
    """A Python number widens bfloat16, though not float16."""
    return result.astype(x.dtype) if dtype_name(x.dtype) == "bfloat16" else result


vrelu = relu
