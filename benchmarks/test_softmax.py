"""Softmax over rows."""

import pytest

import kernbench as kb


@pytest.mark.kernbench(kernel="softmax")
def test_softmax(kernbench, tensors, case):
    x = tensors.uniform((case.rows, case.n), -2, 2, dtype=case.dtype)
    kernbench(kb.kernels.softmax, x, kwargs={"into": tensors.empty(x.shape, dtype=case.dtype)})
