"""The arguments that matmul takes."""

from __future__ import annotations

from kernbench.kernels.support.arrays import Array, Shape
from kernbench.kernels.support.checks import axes_of, expect_shape


def matmul(a: Array, b: Array) -> list[Shape]:
    m, k = axes_of("a", a, "m", "k")
    _, n = axes_of("b", b, "k", "n")
    expect_shape("b", b, (k, n))
    return [(m, n)]
