"""A Numba kernel that works in place, timed from Python and from a compiled loop."""

import pytest

import kernbench as kb

numba = pytest.importorskip("numba")


@numba.njit
def axpy(a, x, y):
    for i in range(x.size):
        y[i] += numba.float32(a) * x[i]


@pytest.mark.kernbench(devices=["cpu"])
@pytest.mark.parametrize("n", [8, 1000])
def test_axpy(kernbench, tensors, n):
    x, y = tensors.normal(n), tensors.normal(n)
    race = {"from python": axpy, "native": kb.native(axpy)}
    kernbench(race, 3.0, x, y, reference=lambda a, x, y: a * x + y, outputs=[y], flops=2 * n)
