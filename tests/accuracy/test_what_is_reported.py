"""Advice, errors and figures say what is so."""

from functools import partial

import numpy as np
import pytest
from formulas import softmax

import kernbench as kb
from kernbench.accuracy.references import numpy_tracing
from kernbench.accuracy.tolerance.shaker import Shaker

pytestmark = pytest.mark.kernbench(devices=["cpu"])


def adam(p, g, m, v, rate=4e-4):
    m, v = 0.9 * m + 0.1 * g, 0.99 * v + 0.01 * g * g
    return p - rate * m / (v**0.5 + 1e-8)


def normed(x, eps=1e-6):
    return x / ((x * x).mean(-1, keepdims=True) + eps) ** 0.5


def assert_no_excuse(error):
    assert not [words for words in ("would pass", "precision=", "rtol=") if words in str(error)]


@pytest.mark.parametrize("options", [{}, {"precision": "tf32"}], ids=["float32", "tf32"])
@pytest.mark.parametrize("rate", [0, 2e-4, -4e-4])
def test_a_wrong_adam_step_is_offered_no_excuse(refused, tensors, rate, options):
    args = [*(tensors.normal(3000) for _ in "pgm"), tensors.uniform(3000, 0.5, 1.5)]
    error = refused(partial(adam, rate=rate), *args, reference=adam, stress=False, **options)
    assert_no_excuse(error)
    assert ("the values of p, unchanged" in str(error)) == (rate == 0)


def test_small_plain_bugs_are_offered_no_excuse(refused, tensors):
    refuse, x = partial(refused, stress=False), tensors.normal((48, 200))
    assert_no_excuse(refuse(partial(normed, eps=1e-3), x, reference=normed))
    args = x, tensors.normal((200, 40)), tensors.normal(40, std=0.01)
    error = refuse(lambda x, w, b: x @ w, *args, reference=lambda x, w, b: x @ w + b)
    assert_no_excuse(error)
    assert "a wrong bias?" in str(error)
    long = tensors.uniform((32, 40_000))
    assert_no_excuse(refuse(lambda x: x[:, 1:].sum(-1), long, reference=lambda x: x.sum(-1)))


def test_advice_that_is_given_works(kerncheck, refused, tensors):
    def product(a, b):
        return a.astype("float16").astype("float32") @ b.astype("float16").astype("float32")

    args, options = (tensors.normal((48, 200)), tensors.normal((200, 40))), {"stress": False}
    refused(product, *args, reference=np.matmul, saying="pass precision='tf32'", **options)
    kerncheck(product, *args, reference=np.matmul, precision="tf32", **options)


@pytest.mark.parametrize("largest", [1, 1e-30])
def test_the_error_is_a_share_however_large(kerncheck, largest):
    def reference(x):
        return np.append((x[:99] + x[99:]) - x[:99] - x[99:], largest)

    x = np.random.default_rng(0).normal(size=198).astype("float32") * np.float32(
        [1] * 99 + [1e-9] * 99
    )
    result = kerncheck(
        lambda x: reference(x).astype("float32"), x, reference=reference, stress=False
    )
    expected = reference(x.astype("float64"))
    share = abs(result.output - expected).max() / abs(expected).max()
    assert result.error == pytest.approx(share)
    assert (share > 1) == (largest < 1)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("formula", [np.exp, softmax, normed, lambda x: x @ x.T, np.sum])
def test_a_gain_above_the_resolution_is_refused(kerncheck, refused, tensors, formula, dtype):
    def kernel(x, gain=1):
        return (formula(x.astype("float32")).astype("float64") * gain).astype(dtype)

    x, options = tensors.uniform((24, 96), -1, 2, dtype), {"reference": formula, "stress": False}
    resolution = kerncheck(kernel, x, **options).resolution
    assert 0 < resolution < (1e-4 if dtype == "float32" else 0.03)
    for sign in (1, -1):
        refused(partial(kernel, gain=1 + 1.5 * sign * resolution), x, **options)


def test_the_resolution_is_saved_and_shown(bench):
    body = """
        def test_it(kernbench, tensors):
            result = kernbench(np.exp, tensors.normal(99), reference=np.exp, stress=False)
            print("its resolution is", result.resolution)
        """
    result = bench(body, "-v", "-s")
    [record] = result.records.values()
    assert f"its resolution is {record['resolution']}" in result.stdout.str()
    assert f"a gain of {record['resolution']:.2g} would be refused" in result.stdout.str()


def broken(*_, **__):
    raise ValueError("a bug of ours")


@pytest.mark.parametrize("framework", ["numpy", "torch", "jax"])
@pytest.mark.parametrize("where", ["shaker", "tracing"])
def test_a_bug_in_a_shaken_run_surfaces(kerncheck, tensors, monkeypatch, framework, where):
    pytest.importorskip(framework)
    if where == "shaker":
        monkeypatch.setattr(Shaker, "_shaken", broken)
    else:
        monkeypatch.setattr(f"{numpy_tracing.__package__}.{framework}_tracing.Operation", broken)
    x = tensors.using(framework).normal((8, 8))
    with pytest.raises(ValueError, match="a bug of ours"):
        kerncheck(lambda x: x * x, x, reference=lambda x: x * x, stress=False)


@pytest.mark.parametrize("where", ["evidence.Evidence.peak", "tolerance.shaker.Shaker._shaken"])
def test_a_bug_in_a_stress_draw_surfaces(kerncheck, tensors, monkeypatch, where):
    def kernel(x):
        if abs(x).max() > 20:
            monkeypatch.setattr(f"kernbench.accuracy.{where}", broken)
            return x * x * np.float32(1.001)
        return x * x

    with pytest.raises(ValueError, match="a bug of ours"):
        kerncheck(kernel, tensors.normal(99), reference=lambda x: x * x, stress=["large"])


def test_a_shaken_run_that_the_reference_refuses_is_named(refused, torch, t):
    def reference(x):
        third = x / 3
        if x.dtype == torch.float64 and not torch.allclose(third * 3, x, rtol=1e-12, atol=0):
            raise ValueError("not invertible")
        return third

    saying = "the reference, shaken, raised ValueError: not invertible"
    wrong, x = lambda x: x / 3.01, t.normal(99)
    refused(wrong, x, reference=reference, stress=False, saying=saying)


def test_only_a_kernel_in_place_is_told_of_clobbers(kerncheck, torch, t):
    def failing(x):
        raise RuntimeError("a leaf Variable is what it speaks of")

    options = {"reference": torch.relu, "passes": ("backward",), "stress": False}
    for kernel in (torch.relu_, failing):
        x = t.normal(50)
        before = x.clone()
        with pytest.raises(RuntimeError) as error:
            kerncheck(kernel, x, **options)
        is_told = "clobbers=" in str(getattr(error.value, "__notes__", ""))
        assert is_told == (kernel is torch.relu_)
        assert torch.equal(x, before)


def test_garbage_is_not_put_down_to_a_wrong_divisor():
    x, noise = np.random.default_rng(0).standard_normal((2, 1000), "float32")
    with pytest.raises(kb.AccuracyError) as refusal:
        kb.check(lambda x: noise, x, reference=lambda x: 2 * x)
    assert "wrong divisor" not in str(refusal.value)
