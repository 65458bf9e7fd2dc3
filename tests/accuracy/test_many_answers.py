"""`canonical=` and `check=` refuse what is wrong, and refusals say when ties are the cause."""

import numpy as np
import pytest
from formulas import softmax

import kernbench as kb

on_cpu = pytest.mark.kernbench(devices=["cpu"])


def test_canonical_still_judges_values(kerncheck, refused, tensors):
    x, options = tensors.normal((9, 99)), {"reference": lambda x: 3 * x, "canonical": np.sort}
    kerncheck(lambda x: 3 * x[:, ::-1], x, stress=True, **options)
    refused(lambda x: 3.0001 * x[:, ::-1], x, **options)
    refused(lambda x: (3 * x).astype("float16"), x, saying="is float16", **options)


def test_canonical_in_pytorch(kerncheck, refused, torch, t):
    def positive(outputs):
        q, r = outputs
        return q * r.diag().sign(), r * r.diag().sign()[:, None]

    def flipped(a):
        return tuple(-each for each in torch.linalg.qr(a))

    a = t.normal((40, 8))
    refused(flipped, a, reference=torch.linalg.qr, saying="sign is reversed.*canonical=")
    kerncheck(flipped, a, reference=torch.linalg.qr, canonical=positive)


@pytest.mark.parametrize("verdict", [False, np.False_, np.array([True, False])])
def test_check_fails_by_its_result(refused, tensors, verdict):
    refused(abs, tensors.normal(9), check=lambda y, x: verdict, saying="returned False")


def test_check_gets_host_copies_of_each_draw(kerncheck, refused, tensors):
    def is_doubled(y, x):
        assert type(y) is type(x) is np.ndarray
        assert (y == 2 * x).all(), "not doubled"

    def in_place(x):
        x *= 2

    x = tensors.normal(99)
    assert kerncheck(in_place, x, outputs=[x], check=is_doubled).error == 0
    x = tensors.normal(99)
    kept = 2 * x
    refused(lambda x: kept, x, check=is_doubled, saying="not doubled")
    refused(abs, x, reference=abs, check=is_doubled, saying="not doubled")
    with pytest.raises(kb.UsageError, match="takes fewer"):
        kerncheck(abs, x, check=lambda y: True)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32"])
def test_a_lax_check_does_not_pass_unwritten_elements(refused, t, dtype):
    def kernel(x, y):
        y[:-1] = 1

    arrays = t.normal(9), t.empty(9, dtype)
    refused(kernel, *arrays, check=lambda y, x: True, saying="1 of 9 .* never written")


def test_a_row_with_a_check_is_checked(bench):
    result = bench("""
    def test_it(kernbench, tensors):
        kernbench(np.sort, tensors.normal(99), reference=None, check=lambda y, x: y[0] == x.min())
    """)
    assert result.records["test_it[cpu]"]["checked"]


@on_cpu
class TestTies:
    def test_an_unstable_sort(self, refused, tensors):
        def stable(keys):
            return np.argsort(keys, kind="stable")

        keys = tensors.integers(500, 0, 9)
        refused(lambda k: np.argsort(k, kind="heapsort"), keys, reference=stable, saying="ties are")
        assert "tie" not in str(refused(lambda k: stable(-k), keys, reference=stable))

    def test_a_scatter(self, refused, tensors):
        def scatter(values, index):
            out = np.zeros_like(values)
            out[index] = values
            return out

        arrays = tensors.normal(200), tensors.integers(200, 0, 200)
        refused(lambda v, i: scatter(v[::-1], i[::-1]), *arrays, reference=scatter, saying="a tie")
        assert "a tie" not in str(refused(lambda v, i: scatter(-v, i), *arrays, reference=scatter))

    def test_routing(self, refused, tensors):
        def route(scores, x):
            return x * scores.argmax(-1)[:, None].astype(x.dtype)

        def last(scores, x):
            return x * (7 - scores[:, ::-1].argmax(-1)[:, None]).astype(x.dtype)

        scores = tensors.integers((64, 8), 0, 4, "float32")
        refused(last, scores, tensors.normal((64, 16)), reference=route, saying="ties are")

    def test_stress_allows_any_order_of_equals_in_a_top_k(self, kerncheck, t):
        x, reference = t.normal((32, 64), dtype="bfloat16"), lambda x: np.argsort(-x, -1)[:, :8]
        kerncheck(lambda x: x.topk(8).indices, x, reference=reference, stress=True)


@on_cpu
class TestAdvice:
    """No tolerance is suggested for an error that rounding cannot explain."""

    def assert_no_excuse(self, error):
        assert not any(
            word in str(error) for word in ("tol=", "TF32", "accumulation", "precision=")
        )

    def test_a_causal_mask_that_is_off_by_one(self, refused, tensors):
        def attention(q, k, v, beyond=0):
            return softmax(np.where(np.tri(len(q), k=beyond), q @ k.T / 8, -np.inf)) @ v

        qkv = [tensors.normal((512, 64)) for _ in "qkv"]
        self.assert_no_excuse(refused(lambda *a: attention(*a, 1), *qkv, reference=attention))

    def test_classes_that_are_skipped(self, refused, tensors):
        def loss(x, end=None):
            return np.log(np.exp(x[:, :end]).sum(-1)) - x[:, 0]

        x = tensors.normal((16, 50_000))
        self.assert_no_excuse(refused(lambda x: loss(x, -256), x, reference=loss))

    def test_wrong_indices(self, refused, tensors):
        x = tensors.normal((16, 5000))
        self.assert_no_excuse(refused(lambda x: x.argmin(-1), x, reference=lambda x: x.argmax(-1)))


def test_canonical_gets_the_outputs_of_a_dict_by_key(kerncheck, refused, tensors):
    x = tensors.normal(100)
    options = {
        "reference": lambda x: {"a": 2 * x, "b": 3 * x},
        "canonical": lambda a, b: (np.sort(a), np.sort(b)),
    }
    kerncheck(lambda x: {"b": 3 * x[::-1], "a": 2 * x}, x, **options)
    refused(lambda x: {"b": 2 * x, "a": 3 * x}, x, **options)
    refused(lambda x: {"a": 2 * x, "c": 3 * x}, x, saying="its outputs are", **options)
