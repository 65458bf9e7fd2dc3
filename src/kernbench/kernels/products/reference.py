"""What matmul computes."""

from __future__ import annotations

from kernbench.kernels.support.arrays import Array


def matmul(a: Array, b: Array) -> Array:
    return a @ b
