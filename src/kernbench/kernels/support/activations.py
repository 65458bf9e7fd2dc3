"""Activations in NumPy, for references and array peers."""

from __future__ import annotations

import numpy as np

from kernbench.kernels.support.arrays import Array


def sigmoid(x: Array) -> Array:
    """Never clipped. Overflow of exp gives the limit, 0, so it is no cause for a warning."""
    with np.errstate(over="ignore"):
        return unchecked_sigmoid(x)


def unchecked_sigmoid(x: Array) -> Array:
    """For timed code, where silencing the warning would cost as much as the function."""
    return 1 / (1 + np.exp(-x))
