"""The whole network, on small images: it takes any size, and every layer still runs."""

import itertools

import numpy as np
import pytest

import kernbench as kb
from kernbench.kernels.resnet import cuda, layers, peers

resnet50 = kb.kernels.resnet50
on_cpu = pytest.mark.kernbench(devices=["cpu"])
on_cuda = pytest.mark.kernbench(devices=["cuda"])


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


@pytest.mark.slow
def test_every_implementation_agrees_with_the_reference(kerncheck, device, tensors, weights):
    x, into = tensors.normal((2, 3, 37, 50)), tensors.empty((2, 1000))
    result = kerncheck(resnet50, x, weights, kwargs={"into": into})
    assert result.error < 1e-5
    np.testing.assert_allclose(device.to_host(into).sum(1), 1, rtol=1e-5)


@pytest.mark.slow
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


@on_cuda
def test_a_residual_dropped_from_the_cuda_code_is_caught(kerncheck, tensors, weights, monkeypatch):
    convolve, residuals = cuda.convolve, itertools.cycle(range(len(layers.BLOCKS)))

    def convolve_with_a_fault(filters, x, residual, *rest):
        dropped = residual is not None and next(residuals) == 9
        return convolve(filters, x, None if dropped else residual, *rest)

    monkeypatch.setattr(cuda, "convolve", convolve_with_a_fault)
    faulty, x = kb.Implementation(prepare=cuda.prepare), tensors.normal((1, 3, 32, 32))
    with pytest.raises(kb.AccuracyError, match="of 1,000 elements of the output are wrong"):
        kerncheck(faulty, x, weights, reference=resnet50.reference)


@on_cuda
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 65, 31), (5, 224, 200), (70, 17, 40)], ids=str)
def test_the_cuda_code_takes_any_size(device, tensors, weights, shape):
    """Against CuPy's products, which the test above holds to the reference."""
    x = tensors.normal((shape[0], 3, *shape[1:]))
    offered = resnet50.implementations(device, x, weights)
    got, expected = (device.to_host(offered[name](x, weights)) for name in ("cuda", "cupy"))
    np.testing.assert_allclose(got, expected, rtol=1e-4)


@on_cuda
def test_every_stream_configuration_gives_the_same_bits(kernbench, device, tensors, weights):
    x, stream = tensors.normal((2, 3, 64, 64)), device.xp.cuda.Stream
    tuned, expected = resnet50.target(device, x, weights), device.to_host(resnet50(x, weights))
    choices = {}, {"exec": stream()}, {"exec": stream(), "io": stream()}, {"multi": True}
    for choice, transfers in itertools.product(choices, (0, 2)):
        with device.streams(**choice) as streams:
            options = {"transfers": transfers, "name": f"{streams.name} {transfers}"}
            result = kernbench(tuned, x, weights, reference=None, **options)
        np.testing.assert_array_equal(device.to_host(result.output), expected)


@on_cuda
def test_a_missing_wait_for_the_images_is_caught(kerncheck, device, tensors, weights, monkeypatch):
    monkeypatch.setattr("kernbench.call.transfers.TransferBinding._await_upload", lambda *_: None)
    x = tensors.normal((1, 3, 32, 32))
    tuned = resnet50.target(device, x, weights)
    with device.streams(io=device.xp.cuda.Stream()), pytest.raises(kb.AccuracyError):
        kerncheck(tuned, x, weights, reference=resnet50.reference, transfers=True)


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
