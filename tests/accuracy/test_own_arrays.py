"""Inputs that do not come straight from the factory's draws."""

import numpy as np
import pytest
from formulas import softmax

import kernbench as kb

pytestmark = pytest.mark.kernbench(devices=["cpu"])


def unshifted(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def own(*shape):
    return np.random.default_rng(0).normal(size=shape).astype("float32")


def changed(x):
    x[0] = 0
    return x


MAKERS = {
    "generator": lambda _: own(8, 50),
    "computed": lambda tensors: tensors.normal((8, 50)) / 2,
    "changed": lambda tensors: changed(tensors.normal((8, 50))),
    "copied": lambda tensors: tensors.from_numpy(own(8, 50)),
    "derived": lambda tensors: tensors.derive(lambda: np.random.randn(8, 50).astype("f4")),
    "derived from one's own": lambda tensors: tensors.derive(np.sort, own(8, 50)),
    "strided": lambda _: own(50, 16).T[::2],
    "broadcast": lambda tensors: np.lib.stride_tricks.as_strided(own(50), (8, 50), (0, 4)),
    "small": lambda _: own(8, 50) / 1000,
}


@pytest.mark.parametrize("made", MAKERS)
def test_they_are_varied_and_put_back(kerncheck, refused, tensors, made):
    x = MAKERS[made](tensors)
    before = x.copy()
    assert refused(unshifted, x, reference=softmax).draw.startswith("large")
    assert (x == before).all()
    assert kerncheck(softmax, x, reference=softmax).stress["tried"] == ["large", "tiny"]
    assert (x == before).all()


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_in_other_frameworks(kerncheck, refused, framework):
    xp = pytest.importorskip("jax.numpy" if framework == "jax" else framework)
    x = xp.asarray(own(40))
    kept = xp.tanh(x)
    refused(lambda x: kept + 0, x, reference=np.tanh)
    refused(lambda x: xp.expm1(2 * x) / (xp.exp(2 * x) + 1), x, reference=np.tanh)
    kerncheck(xp.tanh, x, reference=np.tanh)
    assert (np.asarray(x) == own(40)).all()


def test_under_inference_mode(refused, torch):
    with torch.inference_mode():
        x = torch.randn(4, 30)
    refused(lambda x: x.exp() / x.exp().sum(-1, True), x, reference=lambda x: x.softmax(-1))


def test_only_positive_factors_are_used(kerncheck):
    x, ids, seen = np.triu(own(9, 9)), np.arange(9), []
    kerncheck(lambda x, ids: seen.append(x.copy()) or x[ids], x, ids, reference=lambda x, i: x[i])
    factors = [each[0, 0] / x[0, 0] for each in seen]
    assert all((each == x * factor).all() for each, factor in zip(seen, factors, strict=True))
    assert 0 < min(factors) < 1e-3
    assert max(factors) * abs(x).max() >= 24_000


def test_what_stayed_fixed_is_named_with_its_cause(kerncheck, tensors, tmp_path):
    np.save(tmp_path / "w.npy", own(9))
    given = {
        "drawn": tensors.normal(9),
        "scaled": own(9),
        "ids": np.arange(9),
        "mask": np.float32(own(9) > 0),
        "weights": tensors.constant(own(9)),
        "mapped": np.load(tmp_path / "w.npy", mmap_mode="r+"),
    }
    add = lambda **arrays: sum(each.astype(arrays["drawn"].dtype) for each in arrays.values())  # noqa: E731
    stress = kerncheck(add, kwargs=given, reference=add).stress
    causes = {"ids": "indices", "mask": "whole numbers", "weights": "constant", "mapped": "file"}
    assert list(stress["fixed"]) == list(causes)
    assert all(words in stress["fixed"][name] for name, words in causes.items())
    assert stress["unreached"] == {"offset": ["scaled"], "flat": ["scaled"]}


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
def test_a_tensor_over_a_read_only_file_is_not_written(kerncheck, torch, tmp_path):
    np.save(tmp_path / "x.npy", own(9))
    x = torch.from_numpy(np.load(tmp_path / "x.npy", mmap_mode="r"))
    assert "file" in kerncheck(torch.abs, x, reference=torch.abs).stress["fixed"]["args[0]"]


def test_without_stress_they_keep_their_values(kerncheck):
    x, seen = own(9), []
    with pytest.warns(kb.CheckWarning, match="a cached result would have passed"):
        kerncheck(lambda x: seen.append(x.copy()) or -x, x, reference=np.negative, stress=False)
    assert (np.array(seen) == x).all()


def test_a_result_that_no_factor_changes_could_be_cached(kerncheck):
    with pytest.warns(kb.CheckWarning, match="a cached result would have passed"):
        kerncheck(np.argsort, own(9), reference=np.argsort)


def test_they_are_put_back_after_an_interruption():
    def kernel(x):
        if abs(x).max() > 100:
            raise KeyboardInterrupt
        return -x

    x = own(9)
    with pytest.raises(KeyboardInterrupt):
        kb.check(kernel, x, reference=np.negative)
    assert (x == own(9)).all()


def test_a_second_check_in_place_is_as_strong_as_the_first(kerncheck, refused, tensors):
    def centre(x, start=-np.inf):
        x -= x.max(-1, keepdims=True, initial=start)

    x = tensors.normal((8, 50))
    first = kerncheck(centre, x, reference=centre).stress
    result = x.copy()
    refused(lambda x: centre(x, -100), x, reference=centre)
    assert kerncheck(centre, x, reference=centre).stress == first
    assert (x == result).all()


def test_the_cause_is_that_of_the_callers_own_values(kerncheck, tensors):
    def add(total, x):
        total += x

    stress = kerncheck(add, np.zeros(9, "f4"), tensors.normal(9), reference=add).stress
    assert "whole numbers" in stress["fixed"]["total"]
