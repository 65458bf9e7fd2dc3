from itertools import count

import numpy as np
import pytest
from formulas import row_sums

import kernbench as kb

on_cpu = pytest.mark.kernbench(devices=["cpu"])
on_gpu = pytest.mark.kernbench(devices=["cuda"])
GRAPH = {"guarantees": "cuda-graph", "stress": False}


def flickering(every):
    calls = count(1)
    return lambda x: row_sums(x[:, ::-1].copy() if next(calls) % every == 0 else x)


def test_a_kernel_that_keeps_them(kernbench, tensors):
    kept = ["deterministic", "batch-invariant"]
    result = kernbench(
        lambda x: x * x, tensors.normal((9, 40)), reference=np.square, guarantees=kept
    )
    assert (result._row.record.guarantees, result._row.record.same_bits) == (kept, True)


@on_cpu
def test_other_bits_on_another_call(kernbench, refused, tensors):
    x, options = tensors.normal((50, 300)), {"reference": row_sums}
    assert kernbench(flickering(3), x, **options)._row.record.same_bits is False
    saying = r"'deterministic' is not kept: \d+ of 50 elements .* by up to .* in call \d+, and"
    error = refused(flickering(3), x, guarantees="deterministic", saying=saying, **options)
    assert error.guarantee == "deterministic"
    assert 0 < abs(error.got - error.expected) < 1e-4


@on_cpu
def test_other_bits_that_only_the_checks_have_seen(refused, tensors):
    calls = count(1)
    kernel = lambda x: row_sums(x[:, ::-1].copy() if next(calls) == 1 else x)  # noqa: E731
    options = {"reference": row_sums, "guarantees": "deterministic", "saying": "checked calls"}
    refused(kernel, tensors.normal((50, 300)), **options)


@on_cpu
@pytest.mark.parametrize(
    ("is_reversed", "saying"),
    [
        (lambda rows, at: rows == 1, "in a batch of 1, and .* in the batch of 16"),
        (lambda rows, at: rows > 500, "in a batch of 512"),
        (lambda rows, at: at % 2, "in a batch of"),
    ],
)
def test_other_bits_in_another_batch(refused, tensors, is_reversed, saying):
    def kernel(x):
        return np.stack(
            [r[::-1].sum() if is_reversed(len(x), i) else r.sum() for i, r in enumerate(x)]
        )

    options = {"reference": row_sums, "guarantees": "batch-invariant", "stress": False}
    refused(kernel, tensors.normal((16, 3000)), saying=saying, **options)


@on_cpu
@pytest.mark.parametrize("reference", [np.cumsum, np.sum])
def test_one_that_cannot_be_judged_fails(refused, tensors, reference):
    options = {"reference": reference, "guarantees": "batch-invariant"}
    refused(reference, tensors.normal(30), saying="cannot be judged", **options)


@on_cpu
def test_a_backward_pass_is_held_to_them(refused, torch, t):
    class Double(torch.autograd.Function):
        forward = staticmethod(lambda _, x: 2 * x)
        backward = staticmethod(lambda _, dy: dy * (2 + 2**-22 * (len(dy) == 1)))

    options = {"passes": "backward", "guarantees": "batch-invariant", "saying": "a batch of 1,"}
    refused(Double.apply, t.normal((8, 50)), reference=lambda x: 2 * x, **options)


@on_cpu
@pytest.mark.parametrize(
    ("options", "saying"),
    [
        ({"guarantees": "determinstic"}, "did you mean 'deterministic'"),
        ({"guarantees": ["cuda-graph"]}, "needs a CUDA device"),
        ({"guarantees": "deterministic", "reference": None}, "needs a reference"),
    ],
)
def test_what_cannot_be_asked(kernbench, tensors, options, saying):
    with pytest.raises(kb.UsageError, match=saying):
        kernbench(np.exp, tensors.normal(3), **{"reference": np.exp} | options)


@on_gpu
def test_atomics_and_cublas(refused, torch, t):
    def scatter(x, at):
        return x.new_zeros(4).index_add_(0, at, x)

    arrays, options = (t.normal(1 << 18), t.integers(1 << 18, 0, 4)), {"stress": False}
    refused(
        scatter,
        *arrays,
        reference=scatter,
        guarantees="deterministic",
        saying="not kept",
        **options,
    )
    arrays, options["guarantees"] = (
        (t.normal((256, 2048)), t.normal((2048, 512))),
        "batch-invariant",
    )
    refused(torch.matmul, *arrays, reference=torch.matmul, saying="not kept", **options)


@on_gpu
def test_graphs_of_right_kernels(kerncheck, tensors, torch, t):
    kerncheck(
        lambda a, b: np.tanh(a) + b,
        tensors.normal(99),
        tensors.normal(99),
        reference=lambda a, b: np.tanh(a) + b,
        **GRAPH,
    )
    layer = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.GELU()).cuda()
    kerncheck(layer, t.normal((8, 64)), reference=layer, passes=("forward", "backward"), **GRAPH)
    kerncheck(
        kb.kernels.softmax.__call__, t.normal((8, 64)), reference=lambda x: x.softmax(-1), **GRAPH
    )


@on_gpu
@pytest.mark.parametrize("framework", ["cupy", "torch"])
def test_a_failed_capture_leaves_the_gpu_usable(kerncheck, refused, tensors, torch, framework):
    x = tensors.using(framework).normal(1000)
    kernel = lambda x: x / float(x.max())  # noqa: E731
    error = refused(
        kernel, x, reference=lambda x: x / x.max(), saying="cannot be captured", **GRAPH
    )
    assert error.guarantee == "cuda-graph"
    assert torch.randn(5, device="cuda").isfinite().all()
    kerncheck(lambda x: x / x.max(), x, reference=lambda x: x / x.max(), **GRAPH)


@on_gpu
def test_a_launch_that_a_graph_misses(refused, device, tensors):
    elsewhere = device.xp.cuda.Stream(non_blocking=True)

    def kernel(x, y):
        with elsewhere:
            device.xp.negative(x, out=y)

    arrays = tensors.normal(1000), tensors.empty(1000)
    refused(kernel, *arrays, reference=lambda x: -x, saying="replay of its graph", **GRAPH)
