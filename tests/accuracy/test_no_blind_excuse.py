"""Wrong kernels that an excuse could cover, beside right ones that look suspect."""

from functools import partial

import ml_dtypes
import numpy as np
import pytest
from numpy import finfo as limits_of

import kernbench as kb

pytestmark = pytest.mark.kernbench(devices=["cpu"])


@pytest.fixture
def kerncheck(kerncheck):
    return partial(kerncheck, stress=False)


def test_angles_must_not_be_rounded_to_the_datas_type(kerncheck, refused, torch, t):
    def turned(x, kept_in=torch.float32):
        angles = torch.outer(torch.arange(len(x)).float(), 0.8 ** torch.arange(16).float())
        angles = angles.to(kept_in).float()
        return (x.float() * angles.cos() + x.float().flip(-1) * angles.sin()).to(x.dtype)

    x = t.normal((700, 16), dtype="bfloat16")
    kerncheck(turned, x, reference=turned)
    refused(partial(turned, kept_in=torch.bfloat16), x, reference=turned)


def test_a_sensitive_function_of_exact_inputs(refused, torch, t):
    gains = torch.ones(100).index_fill(0, torch.tensor(37), 1.08)
    x = t.uniform((40, 100), 24, 30, "bfloat16")
    refused(lambda x: (x.float().exp() * gains).to(x.dtype), x, reference=torch.exp)


@pytest.mark.parametrize("rows", [8, pytest.param(2100, marks=pytest.mark.slow)])
def test_noisy_rows_do_not_excuse_a_quiet_one(refused, tensors, rows):
    def centred(x):
        return x - x.mean(-1, keepdims=True)

    def kernel(x):
        y = centred(x.astype("float64"))
        y[0, 5] += 2e-4
        return y.astype(x.dtype)

    raised = lambda x: x + np.float32(3000) * (np.arange(rows) > 0)[:, None]  # noqa: E731
    refused(kernel, tensors.derive(raised, tensors.normal((rows, 512))), reference=centred)


def test_few_distinct_values_do_not_excuse_a_narrow_product(refused, tensors):
    def kernel(a, b):
        return np.matmul(*(each.astype("float16").astype("float32") for each in (a, b)))

    steps = lambda x: np.floor(x * 3) * np.float32(0.291)  # noqa: E731
    a, b = (tensors.derive(steps, tensors.normal(shape)) for shape in [(24, 3000), (3000, 24)])
    refused(kernel, a, b, reference=np.matmul)


def test_a_kernel_that_is_wrong_once_gets_no_second_try(refused, torch, t):
    gains, convolve = [1.015], torch.nn.functional.conv1d

    def kernel(x, w):
        return (convolve(x.float(), w.float()) * (gains.pop() if gains else 1)).to(x.dtype)

    args = t.normal((2, 6, 200), dtype="bfloat16"), t.normal((6, 6, 5), dtype="bfloat16")
    refused(kernel, *args, reference=convolve)


def test_a_narrow_gradient_against_numpy(kerncheck, t):
    def backward(x, dy, gain=1):
        return (gain * dy.float() / x.float().cosh() ** 2).to(x.dtype)

    args = [t.normal((12, 80), dtype="bfloat16") for _ in range(2)]
    options = {"reference": kb.Implementation(np.tanh, framework="numpy"), "stress": False}
    kerncheck.func.grad(backward, *args, **options)
    with pytest.raises(kb.AccuracyError):
        kerncheck.func.grad(partial(backward, gain=1.03), *args, **options)


def test_stress_does_not_excuse_every_pick_of_a_top_k(refused, t):
    def picks(x):
        return x.topk(5).indices

    x = t.normal((12, 300), dtype="bfloat16")
    refused(lambda x: picks(x.relu()), x, reference=picks, stress=["offset"])


def test_a_planted_nan_excuses_no_other_row(refused, tensors):
    def kernel(x):
        return x.argmin(-1) * np.isfinite(x).all()

    x = tensors.normal((20, 100))
    refused(kernel, x, reference=lambda x: x.argmin(-1), stress=["nonfinite"])


def test_the_given_tolerance_holds_under_stress(refused, tensors):
    def kernel(x):
        return np.where(abs(x) < 10, -x, np.nextafter(-x, x))

    refused(kernel, tensors.normal(500), reference=np.negative, rtol=0, atol=0, stress=["large"])


def test_a_plain_function_gets_its_arguments_own_framework(kerncheck, refused, torch, t):
    def plus_transposed(x):
        return x + x.transpose(0, 1)

    x = t.normal((20, 20))
    kerncheck(lambda x: x + x.T, x, reference=plus_transposed)
    refused(lambda x: x + x, x, reference=plus_transposed)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("framework", ["numpy", "imported", "torch", "jax"])
def test_finfo_is_that_of_the_kernels_dtype(kerncheck, refused, tensors, framework, dtype):
    library = pytest.importorskip({"jax": "jax.numpy", "torch": "torch"}.get(framework, "numpy"))
    eps = float(ml_dtypes.finfo(dtype).eps)

    def reference(x):
        finfo = limits_of if framework == "imported" else library.finfo
        return x * float(finfo(x.dtype).eps)

    def kernel(x, eps=eps):
        return x * eps if framework == "torch" else (x * eps).astype(dtype)

    x = tensors.using(framework.replace("imported", "numpy")).uniform(64, 1, 2, dtype)
    assert kerncheck(kernel, x, reference=reference).error == 0
    refused(partial(kernel, eps=2.0**-52), x, reference=reference)


@pytest.mark.slow
def test_a_wide_loss_of_narrow_logits(kerncheck, refused, torch, t):
    def loss(x, w, y, gain=1):
        return torch.nn.functional.cross_entropy((x @ w).float(), y) * gain

    args = t.normal((96, 64), dtype="bfloat16"), t.normal((64, 900), std=0.12, dtype="bfloat16")
    args, options = (*args, t.integers(96, 0, 900)), {"reference": loss, "out_dtype": "float32"}
    kerncheck(loss, *args, **options)
    refused(partial(loss, gain=1.01), *args, **options)


def test_the_gradient_of_a_table_whose_rows_are_read_often(kerncheck, refused, torch, t):
    def read(table, ids):
        return torch.nn.functional.embedding(ids, table)

    args = t.normal((5, 24), dtype="bfloat16"), t.integers(1500, 0, 5)
    kerncheck(read, *args, reference=read, passes=("backward",))
    refused(lambda table, ids: read(table, ids % 4), *args, reference=read, passes=("backward",))


@pytest.mark.slow
def test_a_long_scatter_in_jax_is_not_summed_in_float32(kerncheck, tensors):
    jax = pytest.importorskip("jax")

    def scattered(x):
        return jax.numpy.zeros(3, "float32").at[np.arange(len(x)) % 3].add(x)

    def exact(x):
        return jax.numpy.asarray(np.asarray(x, "float64").reshape(-1, 3).sum(0), "float32")

    x = tensors.using("jax").uniform(90_000, 1, 2)
    assert 0 < kerncheck(exact, x, reference=scattered).error < 2.0**-23
