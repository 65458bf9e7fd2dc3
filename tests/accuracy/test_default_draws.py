"""What the draws of a call with no option reach, and what they do not hold against a kernel."""

import numpy as np
import pytest
from formulas import softmax

import kernbench as kb

pytestmark = pytest.mark.kernbench(devices=["cpu"])


def causal(q, k, v, hidden=-np.inf):
    return softmax(np.where(np.tri(len(q), dtype=bool), q @ k.T / 4, hidden).astype(q.dtype)) @ v


def weights_from(start):
    def weights(q, k):
        scores = q @ k.T / 8
        e = np.exp(scores - scores.max(-1, keepdims=True, initial=start))
        return e / np.maximum(e.sum(-1, keepdims=True), 1e-30)

    return weights


def one_scale_for_all(x, least=1e-9):
    return x / np.maximum(abs(x).max(), least)


MISTAKES = {
    "a finite mask": (lambda *a: causal(*a, -1e4), causal, [(32, 16)] * 3),
    "a finite start": (weights_from(-3e4), weights_from(-np.inf), [(8, 64), (96, 64)]),
    "a lost last column": (lambda x: x[:, :-1].max(-1), lambda x: x.max(-1), [(8, 4097)]),
    "halves away from zero": (lambda x: np.trunc(x + np.copysign(0.5, x)), np.rint, [(16, 100)]),
    "a scale of zero": (lambda x: one_scale_for_all(x, 0), one_scale_for_all, [(16, 100)]),
    "columns from zero": (lambda x: x.max(0, initial=0), lambda x: x.max(0), [(64, 32)]),
    "one maximum for all rows": (
        lambda x: np.exp(x - x.max()) / np.exp(x - x.max()).sum(-1, keepdims=True),
        softmax,
        [(16, 100)],
    ),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake(kerncheck, refused, tensors, name):
    kernel, reference, shapes = MISTAKES[name]
    arrays = list(map(tensors.normal, shapes))
    refused(kernel, *arrays, reference=reference, saying="(?s)it errs .* on the stress draw")
    kerncheck(reference, *arrays, reference=reference)


@pytest.mark.parametrize(
    "bad", [lambda n: n % 256 == 0, lambda n: n % 256 == 1, lambda n: n == 4999]
)
def test_integers_take_their_bounds_and_the_ends_of_blocks(refused, tensors, bad):
    refused(lambda n: n + bad(n), tensors.integers(3, 3, 5000), reference=np.copy)


def test_terms_may_cancel_at_other_elements_than_in_the_reference(kerncheck, tensors):
    def kernel(x, y):
        return np.maximum(x, 0) - x * y + np.log1p(np.exp(-abs(x)))

    arrays = tensors.normal(500), tensors.uniform(500, 0, 1)
    kerncheck(kernel, *arrays, reference=lambda x, y: (1 - y) * x + np.logaddexp(0, -x))


def test_a_tolerance_holds_where_the_reference_keeps_to_it(kerncheck, refused, tensors):
    def centred(x):
        return x - x.mean(-1, keepdims=True)

    x, options = tensors.normal((16, 100)), {"rtol": 1e-5, "atol": 1e-6}
    assert "offset" in kerncheck(centred, x, reference=centred, **options).stress["tried"]
    refused(lambda x: np.where(x < 100, x, np.nextafter(x, 0)), x, reference=np.copy, rtol=0)


def test_a_quantiser_that_forgets_to_widen(kerncheck, refused, torch, t):
    def quantise(x):
        return (x / (x.abs().amax(-1, True).clamp(min=1e-8) / 127)).round().to(torch.int16)

    x, options = t.normal((64, 512), dtype="bfloat16"), {"reference": lambda x: quantise(x.float())}
    refused(quantise, x, **options)
    kerncheck(quantise, x, reference=quantise)
    kerncheck(quantise, x, precision="bfloat16", stress=False, **options)


@pytest.mark.parametrize("side", ["kernel", "reference"])
def test_the_users_error_has_no_frame_of_ours(tensors, side):
    def broken(x):
        raise LookupError

    kernel, reference = (broken, abs) if side == "kernel" else (abs, broken)
    with pytest.raises(LookupError) as failure:
        kb.check(kernel, tensors.normal(3), reference=reference)
    assert [entry.name for entry in failure.traceback[1:]] == ["broken"]


def test_a_predicate_gets_tensors_if_it_needs_them(kerncheck, refused, torch, t):
    def is_sorted(y, x):
        return torch.equal(y, x.sort().values)

    x = t.normal(50)
    kerncheck(lambda x: x.sort().values, x, check=is_sorted)
    refused(lambda x: x.sort(descending=True).values, x, check=is_sorted, saying="returned False")


def test_an_offset_may_leak_into_other_frequencies(kerncheck, refused, torch, t):
    x, reference = t.normal(4096), kb.Implementation(np.fft.fft, "numpy")
    assert "offset" in kerncheck(torch.fft.fft, x, reference=reference).stress["tried"]
    refused(lambda x: torch.fft.fft(x.clamp(-100, 100)), x, reference=reference)
