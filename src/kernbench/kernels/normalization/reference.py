"""What softmax computes."""

from __future__ import annotations

import numpy as np

from kernbench.kernels.support.arrays import Array


def softmax(x: Array) -> Array:
    """Take the softmax of `x` over its last axis."""
    e = np.exp(x - np.max(x, axis=-1, keepdims=True, initial=-np.inf))
    return e / e.sum(axis=-1, keepdims=True)
