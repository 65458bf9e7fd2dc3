"""matmul on NumPy or CuPy arrays, which is BLAS or cuBLAS."""

from __future__ import annotations

import numpy as np

from kernbench.kernels.support.arrays import Array


def matmul(a: Array, b: Array, *, into: Array = None) -> Array:
    return np.matmul(a, b, into)
