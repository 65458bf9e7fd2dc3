"""Scaling: once, and as a chain with its backward pass."""

import pytest

import kernbench as kb


@pytest.mark.kernbench(kernel="vscal")
def test_vscal(race_vectors, case):
    race_vectors(kb.kernels.vscal, in_place=case.in_place, a=3.0)


@pytest.mark.kernbench(kernel="scale_chain")
def test_scale_chain(kernbench, tensors, case):
    x = tensors.uniform((2, 4, 4, 4), -2, 2, dtype=case.dtype)
    # A scale near 1 keeps thousands of steps finite, and float32 holds both numbers exactly.
    params = {"scale": 1 - 2**-12, "bias": 3 * 2**-12, "steps": case.steps}
    kernbench(kb.kernels.scale_chain, x, kwargs=params, clock="wall")
