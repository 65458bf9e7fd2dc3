"""A deep stack of narrow linear layers, forward and backward."""

import numpy as np
import pytest

import kernbench as kb


@pytest.mark.kernbench(kernel="mlp")
def test_mlp(kernbench, tensors, case):
    x = tensors.uniform((case.rows, case.width), -2, 2, dtype=case.dtype)
    # Orthogonal weights keep a row's length, so that a thousand layers stay finite.
    drawn = np.random.default_rng(0).normal(size=(case.layers, case.width, case.width))
    weights = tensors.constant(tensors.from_numpy(np.linalg.qr(drawn).Q, dtype=case.dtype))
    biases = tensors.uniform((case.layers, case.width), -0.1, 0.1, dtype=case.dtype)
    kernbench(kb.kernels.mlp, x, weights, biases, clock="wall")
