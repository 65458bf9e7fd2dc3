"""The arguments that the chains take."""

from __future__ import annotations

from numbers import Integral

from kernbench import UsageError
from kernbench.kernels.support.arrays import Array, Shape
from kernbench.kernels.support.checks import axes_of, expect_number, expect_shape, shape_of


def _expect_steps(steps: object) -> None:
    if not isinstance(steps, Integral) or int(steps) < 0:
        raise UsageError(f"steps is {steps!r}; pass a whole number, 0 or more")


def scale_chain(x: Array, *, scale: float, bias: float, steps: int) -> list[Shape]:
    expect_number("scale", scale)
    expect_number("bias", bias)
    _expect_steps(steps)
    return [shape_of("x", x)] * 2


def matmul_chain(x: Array, y: Array, *, steps: int) -> list[Shape]:
    _expect_steps(steps)
    m, n = axes_of("x", x, "m", "n")
    expect_shape("y", y, (n, n))
    return [(m, n), (m, n), (n, n)]


def mlp(x: Array, weights: Array, biases: Array) -> list[Shape]:
    m, n = axes_of("x", x, "m", "n")
    layers, _, _ = axes_of("weights", weights, "layers", "n", "n")
    expect_shape("weights", weights, (layers, n, n))
    expect_shape("biases", biases, (layers, n))
    return [(), (m, n), (layers, n, n), (layers, n)]


def is_narrow(x: Array, *_: object, **__: object) -> bool:
    """Wider layers spend their time in the products, not between them, and BLAS does those best."""
    return bool(x.shape[1] <= 128)
