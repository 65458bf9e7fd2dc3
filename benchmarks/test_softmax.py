"""Softmax over rows."""

import pytest

import kernbench as kb


@pytest.mark.kernbench(kernel="softmax")
def test_softmax(race, tensors, case):
    x = tensors.uniform((case.rows, case.n), -2, 2, dtype=case.dtype)
    race(kb.kernels.softmax, x, into=tensors.empty(x.shape, dtype=case.dtype))
