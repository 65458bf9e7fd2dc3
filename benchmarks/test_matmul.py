"""Matrix products: one with few rows, and a chain with its backward pass."""

import math

import numpy as np
import pytest

import kernbench as kb


@pytest.mark.kernbench(kernel="matmul")
def test_matmul(race, tensors, case):
    a = tensors.uniform((case.m, case.k), -2, 2, dtype=case.dtype)
    b = tensors.uniform((case.k, case.n), -2, 2, dtype=case.dtype)
    into = tensors.empty((case.m, case.n), dtype=case.dtype)
    race(kb.kernels.matmul, a, b, into=into)


@pytest.mark.kernbench(kernel="matmul_chain")
def test_matmul_chain(kernbench, tensors, case):
    x = tensors.uniform((2, 2), -2, 2, dtype=case.dtype)
    # A rotation neither grows nor shrinks x, however many steps there are.
    cos, sin = math.cos(1), math.sin(1)
    y = tensors.from_numpy(np.array([[cos, -sin], [sin, cos]]), dtype=case.dtype)
    kernbench(kb.kernels.matmul_chain, x, y, kwargs={"steps": case.steps}, clock="wall")
