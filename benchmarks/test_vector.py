"""Arithmetic, activations and reductions over vectors."""

import pytest

import kernbench as kb


@pytest.mark.kernbench(kernel="vmul")
def test_vmul(race_vectors, case):
    race_vectors(kb.kernels.vmul, inputs=2, in_place=case.in_place)


@pytest.mark.kernbench(kernel="vadd")
def test_vadd(race_vectors, case):
    race_vectors(kb.kernels.vadd, inputs=2, in_place=case.in_place)


@pytest.mark.kernbench(kernel="vsub")
def test_vsub(race_vectors, case):
    race_vectors(kb.kernels.vsub, inputs=2, in_place=case.in_place)


@pytest.mark.kernbench(kernel="vaddrelu")
def test_vaddrelu(race_vectors, case):
    race_vectors(kb.kernels.vaddrelu, inputs=2, in_place=case.in_place)


@pytest.mark.kernbench(kernel="vaddbias")
def test_vaddbias(race_vectors, case):
    race_vectors(kb.kernels.vaddbias, in_place=case.in_place, a=3.0)


@pytest.mark.kernbench(kernel="videntity")
def test_videntity(race_vectors):
    race_vectors(kb.kernels.videntity)


@pytest.mark.kernbench(kernel="vsquare")
def test_vsquare(race_vectors):
    race_vectors(kb.kernels.vsquare)


@pytest.mark.kernbench(kernel="vexp")
def test_vexp(race_vectors, case):
    race_vectors(kb.kernels.vexp, limit=11 if case.dtype == "float16" else 20)


@pytest.mark.kernbench(kernel="vsigmoid")
def test_vsigmoid(race_vectors):
    race_vectors(kb.kernels.vsigmoid)


@pytest.mark.kernbench(kernel="vtanh")
def test_vtanh(race_vectors):
    race_vectors(kb.kernels.vtanh)


@pytest.fixture
def race_reduction(race, tensors, case):
    def run(kernel):
        limit = 1 if case.dtype == "float16" else 20
        x = tensors.uniform(case.n, -limit, limit, dtype=case.dtype)
        race(kernel, x, into=tensors.empty((), dtype=case.dtype))

    return run


@pytest.mark.kernbench(kernel="hsum")
def test_hsum(race_reduction):
    race_reduction(kb.kernels.hsum)


@pytest.mark.kernbench(kernel="hmax")
def test_hmax(race_reduction):
    race_reduction(kb.kernels.hmax)
