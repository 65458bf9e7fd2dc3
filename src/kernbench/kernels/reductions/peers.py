"""The reductions on NumPy or CuPy arrays."""

from __future__ import annotations

from kernbench.kernels.support.arrays import Array


def hsum(x: Array, *, into: Array = None) -> Array:
    return x.sum(out=into)


def hmax(x: Array, *, into: Array = None) -> Array:
    return x.max(out=into)
