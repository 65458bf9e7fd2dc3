"""What matmul computes."""

from __future__ import annotations

from kernbench.kernels.support.arrays import Array


def matmul(a: Array, b: Array) -> Array:
    """Multiply the matrix `a` [m, k] by the matrix `b` [k, n]."""
    return a @ b
