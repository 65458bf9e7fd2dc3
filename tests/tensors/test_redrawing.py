"""Which arrays get new values on each draw: views of a draw, and what is derived from one."""

import warnings

import numpy as np
import pytest

import kernbench as kb
from kernbench.tensors import sources


def distinct_calls(*arrays):
    seen = set()

    def kernel(*arrays):
        seen.add(tuple(float(a.sum()) for a in arrays))
        return arrays[0] * 2

    kb.check(kernel, *arrays, reference=lambda *arrays: arrays[0] * 2, stress=False)
    return [len(set(sums)) for sums in zip(*seen, strict=True)]


def test_views_follow_their_draw_and_a_changed_array_stays(tensors):
    changed, base = tensors.normal((3, 4)), tensors.normal((3, 4))
    changed.sort()
    assert distinct_calls(base.T, base[1:, ::2], changed, changed[0]) == [2, 2, 1, 1]


def test_a_derived_array_keeps_its_property_on_every_draw(kerncheck, tensors):
    firsts = set()

    def kernel(x, ordered, top):
        assert (ordered == np.sort(x)).all()
        assert top == x.max()
        firsts.add(float(x[0]))
        return ordered[::-1].copy()

    x = tensors.normal(20)
    ordered = tensors.derive(np.sort, x)
    top = tensors.derive(lambda ordered: ordered[-1:], ordered)
    kerncheck(kernel, x, ordered, top, reference=lambda x, *_: np.sort(x)[::-1])
    assert len(firsts) > 4


def test_global_generators_are_seeded_and_then_restored(device):
    torch = pytest.importorskip("torch")

    def get_inputs():
        return [torch.randn(5), np.random.rand(5), 3]

    states = torch.get_rng_state(), np.random.get_state()[1].copy()
    first, again, other = (kb.Tensors.on(device, seed).derive(get_inputs) for seed in (1, 1, 2))
    assert isinstance(first[0], torch.Tensor)
    assert (str(first[0].device), first[2]) == (device.location, 3)
    assert all(np.array_equal(*device.to_host((first[i], again[i]))) for i in (0, 1))
    assert not any(np.array_equal(*device.to_host((first[i], other[i]))) for i in (0, 1))
    assert distinct_calls(first[0]) == [2]
    assert torch.equal(states[0], torch.get_rng_state())
    assert np.array_equal(states[1], np.random.get_state()[1])


def test_a_check_warns_when_nothing_can_be_drawn_again(kerncheck, tensors):
    with pytest.warns(kb.CheckWarning, match="a cached result would have passed"):
        kerncheck(np.negative, tensors.full(5, 2), reference=np.negative)
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("error")
        kerncheck(np.negative, tensors.normal(5), reference=np.negative)
        assert not shown
        kerncheck(np.negative, tensors.arange(5), reference=np.negative)
        assert len(shown) == 1


def test_bad_input(kerncheck, tensors):
    with pytest.raises(kb.UsageError, match="pass a function and then its arrays"):
        tensors.derive(tensors.normal(3))
    positive = tensors.derive(lambda x: x[x > 0], tensors.normal(100_000))
    with pytest.raises(kb.UsageError, match="other shapes on another draw"):
        kerncheck(np.sqrt, positive, reference=np.sqrt)


def test_a_derived_scalar_follows_its_parent(kerncheck, tensors):
    x = tensors.normal(50)
    norm = tensors.derive(np.linalg.norm, x)
    kerncheck(lambda x, n: x / n, x, norm, reference=lambda x, _: x / np.linalg.norm(x))


def test_no_copy_is_kept_of_a_large_array_on_a_device_of_unknown_size():
    torch = pytest.importorskip("torch")
    assert not sources.fits(torch.empty(1 << 24, device="meta"))
