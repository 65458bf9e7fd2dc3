"""The arguments that the reductions take."""

from __future__ import annotations

from kernbench import UsageError
from kernbench.kernels.support.arrays import Array, Shape
from kernbench.kernels.support.checks import shape_of


def hsum(x: Array) -> list[Shape]:
    shape_of("x", x)
    return [()]


def hmax(x: Array) -> list[Shape]:
    if 0 in shape_of("x", x):
        raise UsageError("x is empty, so it has no maximum; pass at least one element")
    return [()]
