"""The arguments that softmax takes."""

from __future__ import annotations

from kernbench import UsageError
from kernbench.kernels.support.arrays import Array, Shape
from kernbench.kernels.support.checks import shape_of


def softmax(x: Array) -> list[Shape]:
    if not (shape := shape_of("x", x)):
        raise UsageError("x has no axis to normalise; pass an array of shape [..., n]")
    return [shape]
