"""Large outputs, and calls that are run in slices."""

import numpy as np
import pytest
from formulas import clipped, softmax

import kernbench as kb
from kernbench.devices.cpu import HOST


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.slow
def test_causal_attention_by_heads(kerncheck, refused, torch, t, dtype):
    def attention(q, k, v, scale=None):
        return torch.nn.functional.scaled_dot_product_attention(
            q, k, v, is_causal=True, scale=scale
        )

    def one_head_off(q, k, v):
        y = attention(q, k, v)
        y[:, 17] = attention(q, k, v, 0.125 * 1.1)[:, 17]
        return y

    qkv = [t.normal((1, 128, 64, 64), dtype=dtype) for _ in "qkv"]
    kerncheck(attention, *qkv, reference=attention)
    assert refused(one_head_off, *qkv, reference=attention).worst_index[1] == 17
    refused(lambda *a: attention(*a, 0.125 * 1.015), *qkv, reference=attention)


@pytest.mark.slow
def test_a_loud_row_does_not_loosen_the_others(kerncheck, refused, tensors):
    def with_loud_row(x):
        x[1234] = x[1234] * 0.01 + 1000
        return x

    def centre(x):
        return x - x.mean(-1, keepdims=True)

    x = tensors.derive(lambda x: with_loud_row(x.copy()), tensors.normal((2048, 512)))
    kerncheck(centre, x, reference=centre)
    refused(lambda x: centre(x) + (x[:, :1] == x[77, 0]) * np.float32(1e-4), x, reference=centre)


@pytest.mark.slow
def test_a_reference_that_mixes_its_slices_is_shaken_whole(kerncheck, refused, tensors):
    def normalise(x):
        return (x - x.mean()) / x.std()

    x = tensors.normal((1024, 600), mean=3)
    kerncheck(normalise, x, reference=normalise)
    refused(lambda x: normalise(x) * np.float32(1.0001), x, reference=normalise)


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr("kernbench.accuracy.slicing.fallback._ALWAYS_FITS", 0)
    monkeypatch.setattr(type(HOST), "free_bytes", lambda _: 1 << 20)


@pytest.mark.usefixtures("little_memory")
def test_a_call_that_does_not_fit_is_checked_in_parts(kerncheck, refused, tensors):
    def kernel(x, w, spoil=0.0):
        y = softmax(x * w)
        y[777, 5] += spoil
        return y, (x * w).sum(-1)

    sizes = []
    x, w = tensors.normal((1000, 100)), tensors.normal(100)
    kerncheck(kernel, x, w, reference=lambda x, w: sizes.append(x.size) or (softmax(x * w), x @ w))
    assert max(sizes) < 10_000
    error = refused(
        lambda x, w: kernel(x, w, 1e-4), x, w, reference=lambda x, w: (softmax(x * w), x @ w)
    )
    assert (error.output, error.worst_index) == (0, (777, 5))


def centred_but_for_the_tail(x):
    return x - x.mean(1, keepdims=True) * (np.arange(len(x)) < 900)[:, None]


@pytest.mark.kernbench(devices=["cpu"])
@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize(
    ("reference", "as_in_slices"),
    [(clipped, np.copy), (centred_but_for_the_tail, lambda x: x - x.mean(1, keepdims=True))],
)
def test_slices_that_only_seem_independent(kerncheck, refused, tensors, reference, as_in_slices):
    x = tensors.normal((1000, 100))
    kerncheck(reference, x, reference=reference)
    refused(as_in_slices, x, reference=reference)


def test_a_reference_that_runs_out_of_memory(kerncheck, tensors):
    def greedy(fn):
        def reference(x):
            if len(x) > 100:
                raise MemoryError
            return fn(x)

        return reference

    x = tensors.normal((1000, 100))
    kerncheck(softmax, x, reference=greedy(softmax))
    with pytest.raises(kb.DeviceError, match="cannot be run in slices"):
        kerncheck(np.sum, x, reference=greedy(np.sum))


@pytest.mark.slow
def test_a_quiet_row_does_not_get_the_tolerance_of_the_others(kerncheck, refused, t):
    def scaled(a, b, scales):
        return a.matmul(b) * scales

    def cut_short(*args):
        y = scaled(*args)
        y[77, -8:] = 0
        return y

    scales = t.constant(np.where(np.arange(4096) == 77, 1e-3, 1)[:, None], "bfloat16")
    args = t.normal((4096, 64), dtype="bfloat16"), t.normal((64, 256), dtype="bfloat16"), scales
    kerncheck(scaled, *args, reference=scaled)
    assert refused(cut_short, *args, reference=scaled).worst_index[0] == 77


@pytest.mark.parametrize(
    "said", ["CUDA error: out of memory", "CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate"]
)
def test_want_of_memory_is_never_called_a_wrong_result(kerncheck, tensors, said):
    def after_one_call(fn):
        calls = []

        def tiring(*args):
            calls.append(1)
            if len(calls) > 1:
                raise RuntimeError(said)
            return fn(*args)

        return tiring

    def cancelling(x):
        return (x + 1000) - 1000

    x = tensors.normal(1000)
    with pytest.raises(kb.DeviceError, match="does not fit"):
        kerncheck(cancelling, x, reference=after_one_call(cancelling))
    for option in ({"canonical": after_one_call(abs)}, {"check": after_one_call(np.not_equal)}):
        with pytest.raises(RuntimeError, match=said):
            kerncheck(np.negative, x, reference=np.negative, **option)


@pytest.mark.usefixtures("little_memory")
def test_a_reference_whose_slices_do_not_fit_either(kerncheck, tensors):
    def reference(x):
        if type(x) is not np.ndarray:
            raise MemoryError
        return (x + 1000) - 1000

    with pytest.raises(kb.DeviceError, match="does not fit on cpu, even in slices"):
        kerncheck(lambda x: (x + 1000) - 1000, tensors.normal((1000, 100)), reference=reference)


def test_parameters_that_do_not_fit_are_refused_at_once(kerncheck, torch, t):
    vast = torch.nn.Module()
    vast.register_buffer("weight", torch.zeros(()).expand(10**6, 10**6))
    with pytest.raises(kb.DeviceError, match=r"reference's parameters needs 8\.00 TB"):
        kerncheck(abs, t.normal(9), reference=vast)


def test_the_refusal_of_a_large_output_gives_the_error_that_is_really_allowed():
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape, "float32") for shape in ((2048, 64), (64, 512)))
    with pytest.raises(kb.AccuracyError) as refusal:
        kb.check(lambda a, b: a @ b + 1e-3, a, b, reference=np.matmul, stress=False)
    allowed = float(str(refusal.value).partition("(allowed error ")[2].partition(")")[0])
    assert allowed > np.median(abs(a @ b - a.astype(float) @ b))
