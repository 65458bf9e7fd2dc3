"""The whole network, on small images: it takes any size, and every layer still runs."""

import numpy as np
import pytest

import kernbench as kb
from kernbench.kernels.resnet import layers, peers

resnet50 = kb.kernels.resnet50
on_cpu = pytest.mark.kernbench(devices=["cpu"])


@pytest.fixture(scope="module")
def seeded():
    return kb.kernels.resnet50_weights()


@pytest.fixture
def weights(tensors, seeded):
    return {name: tensors.constant(array) for name, array in seeded.items()}


def test_it_has_the_published_size(seeded):
    learnt = sum(array.size for name, array in seeded.items() if "running" not in name)
    assert learnt == 25_557_032
    assert resnet50.flops(np.empty((4, 3, 224, 224)), seeded) == 4 * 2 * 4_089_184_256


def test_seeded_weights_give_outputs_that_are_neither_flat_nor_saturated(seeded):
    random = np.random.default_rng(0).normal(size=(2, 3, 224, 224))
    x = np.concatenate([random, np.ones_like(random[:1])]).astype(np.float32)
    probabilities = resnet50(x, seeded)
    assert ((probabilities.max(1) > 0.01) & (probabilities.max(1) < 0.7)).all()
    assert probabilities.min() > 1e-12
    assert np.abs(probabilities[0] / probabilities[1] - 1).max() > 0.01


@on_cpu
def test_every_implementation_agrees_with_the_reference(kerncheck, tensors, weights):
    x, into = tensors.normal((2, 3, 37, 50)), tensors.empty((2, 1000))
    result = kerncheck(resnet50, x, weights, kwargs={"into": into})
    assert result["numpy"].error < 1e-5
    np.testing.assert_allclose(into.sum(1), 1, rtol=1e-5)


@on_cpu
def test_a_dropped_residual_is_caught(kerncheck, tensors, weights, monkeypatch):
    fold = peers.fold

    def fold_with_a_fault(layer, weights):
        matrix, bias = fold(layer, weights)
        return (0 * matrix, 0 * bias) if layer is layers.BLOCKS[7].shortcut else (matrix, bias)

    monkeypatch.setattr(peers, "fold", fold_with_a_fault)
    faulty, x = kb.Implementation(prepare=peers.prepare), tensors.normal((1, 3, 32, 32))
    with pytest.raises(kb.AccuracyError, match="of 1,000 elements of the output are wrong"):
        kerncheck(faulty, x, weights, reference=resnet50.reference)


@pytest.mark.parametrize(
    ("shape", "change", "message"),
    [
        ((3, 8, 8), {}, r"x has shape \(3, 8, 8\); pass an array of shape \[batch, 3,"),
        ((1, 8, 8, 3), {}, r"pass images \[batch, 3, height, width\]"),
        ((1, 3, 8, 8), {"fc.bias": np.ones(10, "f4")}, r"weights\['fc.bias'\] has shape \(10,\)"),
        ((1, 3, 8, 8), {"fc.bias": np.ones(1000)}, "is float64, unlike x"),
    ],
)
def test_arguments_that_do_not_fit_are_named(seeded, shape, change, message):
    with pytest.raises(kb.UsageError, match=message):
        resnet50(np.ones(shape, np.float32), seeded | change)
