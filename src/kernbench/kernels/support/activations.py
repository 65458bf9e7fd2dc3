"""Activations in NumPy, for references and array peers."""

from __future__ import annotations

import numpy as np

from kernbench.kernels.support.arrays import Array


def sigmoid(x: Array) -> Array:
    """The sigmoid of `x`, never clipped. Overflow of exp gives the limit, 0, without a warning."""
    with np.errstate(over="ignore"):
        return unchecked_sigmoid(x)


def unchecked_sigmoid(x: Array) -> Array:
    """The sigmoid for timed code, where silencing the warning would double its cost."""
    return 1 / (1 + np.exp(-x))
