"""The arguments that the elementwise kernels take: any shape, and no broadcasting."""

from __future__ import annotations

from kernbench.kernels.support.arrays import Array, Shape
from kernbench.kernels.support.checks import expect_number, expect_shape, shape_of


def unary(x: Array) -> list[Shape]:
    return [shape_of("x", x)]


def binary(x: Array, y: Array) -> list[Shape]:
    expect_shape("y", y, shape_of("x", x))
    return unary(x)


def with_scalar(x: Array, *, a: float) -> list[Shape]:
    expect_number("a", a)
    return unary(x)


def relu_grad(out: Array, dout: Array) -> list[Shape]:
    expect_shape("dout", dout, shape := shape_of("out", out))
    return [shape]


vmul = vadd = vsub = vaddrelu = binary
vscal = vaddbias = with_scalar
relu = vrelu = videntity = vsquare = vexp = vsigmoid = vtanh = unary
