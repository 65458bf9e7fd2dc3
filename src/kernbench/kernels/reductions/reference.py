"""What the reductions compute."""

from __future__ import annotations

import numpy as np

from kernbench.kernels.support.arrays import Array


def hsum(x: Array) -> Array:
    return np.sum(x)


def hmax(x: Array) -> Array:
    return np.max(x)
