"""A large NumPy reference, whose operations are shared among the cores."""

import math
from threading import current_thread

import numpy as np
import pytest
from formulas import clipped, softmax

from kernbench.accuracy.references import numpy_threads
from kernbench.arrays import outputs


@pytest.fixture
def many_cores(monkeypatch):
    """The names of the threads on which NumPy's operations have run."""
    names, errstate = set(), np.errstate
    monkeypatch.setattr(numpy_threads, "usable_threads", lambda: 5)
    monkeypatch.setattr(numpy_threads, "_FEWEST_ELEMENTS", 10)
    monkeypatch.setattr(
        np, "errstate", lambda **k: names.add(current_thread().name) or errstate(**k)
    )
    return names


def in_place(x):
    x *= 2
    x[1:] += x[:-1]
    return np.add(x, 1, out=x, where=x > 0)


@pytest.mark.parametrize(
    "reference",
    [
        lambda x: (softmax(x), x.sum(-1), x.max(0), x.sum(), x.min((0, 1)), (x > 0).all(1)),
        lambda x: (x - x.mean(0), x.std(-1, keepdims=True), x.T / 3, x[0] + x[:, :1]),
        lambda x: np.where(np.tri(7, dtype=bool), x @ x.swapaxes(1, 2), -np.inf),
        lambda x: (x.astype("float32") * 0.1, (x > 0) + 1, np.log(x), *np.divmod(x, 2)),
        lambda x: (np.vectorize(math.erf)(x), np.linalg.qr(x[0]).R, np.sum(x, 1, where=x > 0)),
        clipped,
        in_place,
    ],
)
def test_threads_give_what_numpy_gives(many_cores, reference):
    x = np.random.default_rng(0).normal(size=(3, 7, 11)) * 100
    with np.errstate(all="ignore"):
        found, expected = reference(numpy_threads.threaded(x.copy())), reference(x)
    for ours, theirs in zip(outputs.split(found), outputs.split(expected), strict=True):
        np.testing.assert_allclose(numpy_threads.plain(ours), theirs, rtol=1e-14, strict=True)


def test_a_reference_in_threads_sees_the_whole_array(many_cores, kerncheck, refused, tensors):
    x = tensors.normal((1000, 100))
    kerncheck(clipped, x, reference=clipped)
    assert len(many_cores) > 1
    refused(np.copy, x, reference=clipped)


def test_a_reference_that_takes_no_subclass_runs_without_threads(many_cores, kerncheck, tensors):
    def reference(x):
        x *= 2
        assert type(x) is np.ndarray
        return x

    x = tensors.normal(100)
    kerncheck(lambda x: 2 * x, x, reference=reference, clobbers=[x])
