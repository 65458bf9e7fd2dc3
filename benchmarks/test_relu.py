"""relu and its gradient."""

import pytest

import kernbench as kb


@pytest.mark.kernbench(kernel="relu")
def test_relu(race_vectors):
    race_vectors(kb.kernels.relu)


@pytest.mark.kernbench(kernel="relu_grad")
def test_relu_grad(race_vectors):
    race_vectors(kb.kernels.relu_grad, inputs=2)


@pytest.mark.kernbench(kernel="vrelu")
def test_vrelu(race_vectors):
    race_vectors(kb.kernels.vrelu)
