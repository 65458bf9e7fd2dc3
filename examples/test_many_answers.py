"""Recipes for kernels that have more than one right answer."""

import numpy as np
import pytest

pytestmark = pytest.mark.kernbench(devices=["cpu"])


def test_qr(kerncheck, tensors):
    def gram_schmidt(a):
        q, r = a.copy(), np.zeros((a.shape[1],) * 2, a.dtype)
        for j in range(a.shape[1]):
            r[j, j] = np.linalg.norm(q[:, j])
            q[:, j] /= r[j, j]
            r[j, j + 1 :] = q[:, j] @ q[:, j + 1 :]
            q[:, j + 1 :] -= np.outer(q[:, j], r[j, j + 1 :])
        return q, r

    def positive_diagonal(q, r):
        signs = np.sign(np.diag(r))
        return q * signs, r * signs[:, None]

    # The factors are unique only at full rank, so the input is made to have that on every draw.
    a = tensors.derive(lambda: np.random.standard_normal((64, 16)).astype(np.float32))
    kerncheck(gram_schmidt, a, reference=np.linalg.qr, canonical=positive_diagonal)


def test_eigh(kerncheck, tensors):
    def descending(a):
        values, vectors = np.linalg.eigh(-a)
        return -values, vectors

    def spectrum_and_product(values, vectors):
        """A vector's sign is free, and so is its direction where two values are close."""
        return np.sort(values), vectors * values @ vectors.T

    symmetric = tensors.derive(lambda a: a + a.T, tensors.normal((24, 24)))
    kerncheck(descending, symmetric, reference=np.linalg.eigh, canonical=spectrum_and_product)


def test_unstable_sort(kerncheck, tensors):
    def sorts(order, keys):
        assert sorted(order) == list(range(len(keys))), "it is no permutation"
        return np.all(np.diff(keys[order]) >= 0)

    kerncheck(
        lambda keys: np.argsort(keys, kind="heapsort"), tensors.integers(500, 0, 9), check=sorts
    )


def scatter(values, index):
    out = np.zeros(len(values), values.dtype)
    out[index[::-1]] = values[::-1]
    return out


def test_scatter_with_repeated_indices(kerncheck, tensors):
    def one_write_wins(out, values, index):
        return all(v in values[index == i] if i in index else v == 0 for i, v in enumerate(out))

    kerncheck(scatter, tensors.normal(200), tensors.integers(200, 0, 200), check=one_write_wins)


def test_scatter_with_distinct_indices(kerncheck, tensors):
    values, index = tensors.normal(200), tensors.permutation(200)
    kerncheck(scatter, values, index, reference=lambda values, index: values[np.argsort(index)])


def test_expert_routing(kerncheck, tensors):
    def route(scores):
        return np.argpartition(-scores.astype(np.float32), 2)[:, :2]

    def picks_the_best(experts, scores):
        """Of experts with equal scores, any will do."""
        assert (experts[:, 0] != experts[:, 1]).all(), "an expert is picked twice"
        return np.sort(np.take_along_axis(scores, experts, -1)) == np.sort(scores)[:, -2:]

    scores = tensors.normal((256, 64), dtype="bfloat16")
    kerncheck(route, scores, check=picks_the_best)


def test_dropout(kerncheck, tensors):
    rng = np.random.default_rng(0)

    def dropout(x, p):
        return x * (rng.random(x.shape) >= p) / np.float32(1 - p)

    def drops_and_scales(y, x, p):
        kept = y != 0
        np.testing.assert_allclose(y[kept], x[kept] / (1 - p), rtol=1e-6)
        count = np.count_nonzero(x)
        assert abs(kept.sum() - count * (1 - p)) <= 6 * np.sqrt(p * (1 - p) * count)

    kerncheck(dropout, tensors.normal(20_000), kwargs={"p": 0.25}, check=drops_and_scales)


def test_sampling(kerncheck, tensors):
    rng, count = np.random.default_rng(0), 20_000

    def sample(logits):
        return (logits + rng.gumbel(size=(count, len(logits)))).argmax(-1)

    def has_the_frequencies(tokens, logits):
        weights = np.exp(logits - logits.max())
        expected, found = (
            count * weights / weights.sum(),
            np.bincount(tokens, minlength=len(logits)),
        )
        return abs(found - expected) < 6 * np.sqrt(expected) + 2

    kerncheck(sample, tensors.normal(16), check=has_the_frequencies)
