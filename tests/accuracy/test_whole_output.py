"""Mistakes that no single element gives away, each beside the kernel that is right."""

import ml_dtypes
import numpy as np
import pytest
from formulas import attention, softmax

F32 = np.float32


def rms_norm(x, eps=1e-5):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps)


@pytest.fixture
def in_float32(tensors, device):
    """A kernel that computes in float32 on the host, and stores as its first argument's dtype."""

    def wrap(fn):
        def kernel(*arrays):
            hosts = device.to_host(arrays)
            return tensors.from_numpy(fn(*(a.astype(F32) for a in hosts)), hosts[0].dtype)

        return kernel

    return wrap


@pytest.mark.parametrize(("dtype", "spare"), [("bfloat16", 16), ("float16", 13)])
@pytest.mark.parametrize("formula", [rms_norm, np.exp, softmax])
def test_a_store_that_truncates(kerncheck, refused, tensors, in_float32, formula, dtype, spare):
    x = tensors.normal((64, 256), dtype=dtype)
    kerncheck(in_float32(formula), x, reference=formula)
    cut = in_float32(lambda x: (formula(x).view("u4") >> spare << spare).view(F32))
    refused(cut, x, reference=formula, saying="cut bits off")


@pytest.mark.parametrize("shape", [(32, 1024), (4, 4096), (500, 64)], ids=str)
def test_another_epsilon(kerncheck, refused, tensors, shape):
    x = tensors.normal(shape)
    kerncheck(rms_norm, x, reference=rms_norm)
    refused(lambda x: rms_norm(x, 1e-6), x, reference=rms_norm, saying="wrong")


def softmax_in_lanes(x, lanes):
    e = np.exp(x - x.max(-1, keepdims=True))
    running = np.cumsum(e.reshape(len(e), -1, lanes), axis=1, dtype=F32)
    return e / running[:, -1].sum(-1, keepdims=True)


@pytest.mark.kernbench(devices=["cpu"])
@pytest.mark.parametrize("std", [1, 3, 5])
@pytest.mark.parametrize(("n", "lanes"), [(4096, 1), (50_256, 4), (131_072, 4), (262_144, 8)])
@pytest.mark.slow
def test_a_softmax_with_a_running_sum_in_each_lane(kerncheck, refused, tensors, n, lanes, std):
    x = tensors.normal((4, n), std=std)
    kerncheck(lambda x: softmax_in_lanes(x, lanes), x, reference=softmax)
    refused(lambda x: softmax(x) * F32(1.0005), x, reference=softmax)


def test_a_long_softmax_of_even_values_may_not_drop_a_term(refused, tensors, in_float32):
    def dropping(x):
        e = np.exp(x - x.max(-1, keepdims=True))
        return e / e[:, :-1].sum(-1, keepdims=True)

    refused(in_float32(dropping), tensors.uniform((8, 50_000), -1, 1), reference=softmax)


def test_a_scale_that_a_long_sum_could_explain_is_told_so(refused, tensors, in_float32):
    x, scaled = tensors.normal((4, 50_000)), in_float32(lambda x: softmax(x) * F32(1 + 7e-6))
    refused(scaled, x, reference=softmax, saying="(?s)are wrong.*accumulation order may be")


def test_an_attention_scale_that_is_slightly_off(kerncheck, refused, tensors, in_float32):
    q, k, v = (tensors.normal((256, 64), dtype="bfloat16") for _ in "qkv")
    kerncheck(in_float32(attention), q, k, v, reference=attention)
    for scale in (1.015, 0.985):
        off = in_float32(lambda q, k, v, scale=scale: attention(q * F32(scale), k, v))
        refused(off, q, k, v, reference=attention)


@pytest.mark.parametrize("parts", [4, 32])
def test_partial_sums_in_bfloat16(kerncheck, refused, tensors, in_float32, parts):
    def split(a, b):
        total = 0
        for left, right in zip(np.split(a, parts, 1), np.split(b, parts), strict=True):
            total = (total + left @ right).astype(ml_dtypes.bfloat16).astype(F32)
        return total

    a, b = (
        tensors.normal((64, 1024), dtype="bfloat16"),
        tensors.normal((1024, 64), dtype="bfloat16"),
    )
    kerncheck(in_float32(np.matmul), a, b, reference=np.matmul)
    refused(in_float32(split), a, b, reference=np.matmul)
    kerncheck(in_float32(split), a, b, reference=np.matmul, precision="bfloat16")


def test_five_percent_on_a_small_tanh(refused, tensors):
    x = tensors.uniform(4096, -5e-6, 5e-6)
    refused(lambda x: F32(1.05) * np.tanh(x), x, reference=np.tanh)


def test_a_gain_that_is_off_in_one_row(refused, tensors, in_float32):
    def kernel(x):
        y = x * F32(3)
        y[40] *= F32(1.015)
        return y

    x = tensors.normal((64, 1024), dtype="bfloat16")
    refused(in_float32(kernel), x, reference=lambda x: 3 * x, saying=r"\[40, ")


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_gated_sigmoid_built_from_tanh(kerncheck, tensors, dtype):
    x, u = tensors.uniform(4096, -12, 12, dtype), tensors.normal(4096, dtype=dtype)
    for reference in (lambda x, u: 1 / (1 + np.exp(-x)) * u, lambda x, u: u / (np.exp(-x) + 1)):
        kerncheck(lambda x, u: (1 + np.tanh(x / 2)) / 2 * u, x, u, reference=reference)


def test_angles_in_float32_do_not_get_the_tolerance_of_the_data(
    kerncheck, refused, tensors, device
):
    def rotate(x, position, dtype=None):
        angle = position[:, None] * (1e4 ** -np.linspace(0, 1, 64)).astype(position.dtype)
        return x * np.cos(angle.astype(dtype or angle.dtype).astype(angle.dtype))

    def kernel(dtype):
        return lambda *a: tensors.from_numpy(rotate(*device.to_host(a), dtype), "bfloat16")

    x, position = tensors.normal((512, 64), dtype="bfloat16"), tensors.arange(512)
    kerncheck(kernel(F32), x, position, reference=rotate, out_dtype="bfloat16")
    refused(kernel(ml_dtypes.bfloat16), x, position, reference=rotate, out_dtype="bfloat16")


def test_tied_indices_come_in_any_order_but_only_once(kerncheck, refused, t):
    def first_of_equals(x):
        return (x[:, None, :] == x.topk(8).values[:, :, None]).byte().argmax(-1)

    x, reference = t.normal((256, 256), dtype="bfloat16"), lambda x: np.argsort(-x, -1)[:, :8]
    kerncheck(lambda x: x.topk(8).indices, x, reference=reference)
    refused(first_of_equals, x, reference=reference, saying="repeat another in their row")
