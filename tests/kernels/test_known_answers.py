"""Constants that make every step exact in float32, so that any slip shows."""

import numpy as np
import pytest

import kernbench as kb


@pytest.fixture
def check_exactly(kerncheck, device):
    def check(kernel, answers, *args, **params):
        race = kernel.implementations(device, *args, **params)
        exact = tuple(np.asarray(answer, np.float64) for answer in answers)
        kerncheck(race, *args, kwargs=params, reference=lambda *_, **__: exact, rtol=0, atol=0)

    return check


def test_scale_chain(check_exactly, tensors):
    shape = (2, 4, 4, 4)
    answers = [np.full(shape, 8189), np.full(shape, 1024)]
    x = tensors.full(shape, 5)
    check_exactly(kb.kernels.scale_chain, answers, x, scale=2.0, bias=3.0, steps=10)


def test_matmul_chain(check_exactly, tensors):
    x, y = tensors.full((2, 2), 1), tensors.full((2, 2), 2)
    check_exactly(kb.kernels.matmul_chain, [np.full((2, 2), 16)] * 3, x, y, steps=2)


def test_mlp(check_exactly, tensors):
    layer = np.ones((3, 16, 16))
    dw = layer * np.reshape([4096, 4480, 4492], (3, 1, 1))
    db = layer[:, 0] * np.reshape([4096, 128, 4], (3, 1))
    args = tensors.full((4, 16), 1), tensors.full((3, 16, 16), 2), tensors.full((3, 16), 3)
    check_exactly(kb.kernels.mlp, [2300096, np.full((4, 16), 32768), dw, db], *args)


def test_relu_and_its_gradient(check_exactly, tensors):
    values = np.arange(-50, 50).reshape(10, 10)
    x = tensors.from_numpy(values, dtype="float32")
    check_exactly(kb.kernels.relu, [values.clip(0)], x)
    check_exactly(kb.kernels.relu_grad, [values > 0], x, tensors.full((10, 10), 1))


def test_no_step_of_a_full_chain_is_lost(tuned, device):
    """Counting steps is exact at full depth, where doubling would overflow."""
    xp = device.xp
    out, _ = tuned("scale_chain")(xp.zeros(3, "float32"), scale=1.0, bias=1.0, steps=4000)
    assert out.tolist() == [4000] * 3

    x, shear = xp.asarray([[1, 0]], "float32"), xp.asarray([[1, 1], [0, 1]], "float32")
    out, dx, _ = tuned("matmul_chain")(x, shear, steps=4000)
    assert (out.tolist(), dx.tolist()) == ([[1, 4000]], [[4001, 1]])

    weights = xp.tile(xp.eye(16, dtype="float32"), (1000, 1, 1))
    x, biases = xp.zeros((4, 16), "float32"), xp.ones((1000, 16), "float32")
    out, _, dw, _ = tuned("mlp")(x, weights, biases)
    assert (float(out), dw[:, 0, 0].tolist()) == (64_000, list(range(0, 4000, 4)))
