"""What the reductions compute."""

from __future__ import annotations

import numpy as np

from kernbench.kernels.support.arrays import Array


def hsum(x: Array) -> Array:
    """Sum all elements of `x`."""
    return np.sum(x)


def hmax(x: Array) -> Array:
    """Find the largest element of `x`."""
    return np.max(x)
