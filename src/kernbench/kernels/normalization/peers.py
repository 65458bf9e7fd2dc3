"""Softmax on NumPy or CuPy arrays."""

from __future__ import annotations

import numpy as np

from kernbench.kernels.support.arrays import Array


def softmax(x: Array, *, into: Array = None) -> Array:
    # Along a strided axis NumPy keeps one running sum, which drifts over a long row.
    x = x if x.flags.c_contiguous else x.copy()
    peak = x.max(axis=-1, keepdims=True) if x.size else 0
    e = np.exp(np.subtract(x, peak, into), into)
    e /= e.sum(axis=-1, keepdims=True)
    return e
