import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernbench import UsageError
from kernbench.arrays import dtypes, tree
from kernbench.devices.cpu import HOST
from kernbench.tensors.factory import Tensors
from kernbench.tensors.tracking import Scope


def draws(tensors):
    return [tensors.uniform((2, 3)), tensors.integers(5, 0, 99), tensors.normal(4, dtype="float16")]


@pytest.mark.parametrize("framework", ["own", "torch", "jax"])
def test_values_are_equal_on_every_device_and_in_every_framework(tensors, device, framework):
    if framework != "own":
        pytest.importorskip(framework)
        tensors = tensors.using(framework)
    tensors.full(3, 1), tensors.arange(4)
    expected = draws(Tensors(HOST, Scope(tensors._scope.seed)))
    for got, wanted in zip(device.to_host(draws(tensors)), expected, strict=True):
        assert np.array_equal(got, wanted)


def test_two_draws_differ_and_so_do_two_seeds():
    first, other = Tensors(HOST, Scope(0)), Tensors(HOST, Scope(1))
    assert len({t.normal(4).tobytes() for t in (first, first, other)}) == 3


def test_arrays_are_the_frameworks_own_and_aligned(tensors, device):
    x = tensors.normal((3, 5))
    assert (type(x), x.dtype, x.flags.c_contiguous) == (device.xp.ndarray, "float32", True)
    assert (x.ctypes.data if device.kind == "cpu" else x.data.ptr) % 64 == 0


def test_fixed_values(tensors, device):
    def values(array):
        return array.dtype.name, device.to_host(array).tolist()

    assert values(tensors.full(2, 7)) == ("float32", [7, 7])
    assert values(tensors.arange(-1, 5, 2, dtype="int8")) == ("int8", [-1, 1, 3])
    assert values(tensors.pattern((2, 2), 3, dtype="int32")) == ("int32", [[0, 1], [2, 0]])
    assert values(tensors.pattern(12))[1][9:] == pytest.approx([1.8, 0, 0.2])
    assert values(tensors.from_numpy(np.array([1.5]))) == ("float64", [1.5])
    assert values(tensors.constant(np.array([1.5]), dtype="FP16")) == ("float16", [1.5])
    assert values(tensors.scratch(2)) == ("float32", [0, 0])
    rows, offsets = tensors.ragged([2, 0, 3], 4)
    assert (rows.shape, values(offsets)) == ((5, 4), ("int64", [0, 2, 2, 5]))


@given(st.sampled_from(["float16", "bfloat16", "float32"]), st.integers(-9, 9), st.integers(1, 9))
def test_uniform_never_reaches_its_upper_end(dtype, low, width):
    x = Tensors(HOST, Scope(0)).uniform(5000, low, low + width, dtype).astype(float)
    assert low <= x.min() < x.mean() < x.max() < low + width


def test_normal_has_its_mean_and_deviation(tensors, device):
    x = device.to_host(tensors.normal(100_000, mean=5, std=2))
    assert (x.mean(), x.std()) == pytest.approx((5, 2), abs=0.05)


@pytest.mark.parametrize(
    "given", ["FP32", " float32 ", "f32", "np.float32", np.float32, np.dtype("<f4")]
)
def test_dtype_spellings(given):
    assert dtypes.resolve(given) == np.float32


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda t: t.normal(3, dtype="float"), "unknown dtype 'float'"),
        (lambda t: t.normal(3, dtype=object), "unknown dtype"),
        (lambda t: t.normal(1e6), "is not a shape"),
        (lambda t: t.normal((2, -1)), "is not a shape"),
        (lambda t: t.normal(3, std=-1), "std >= 0"),
        (lambda t: t.uniform(3, 1, 1), "low < high"),
        (lambda t: t.uniform(3, dtype="int32"), "use tensors.integers"),
        (lambda t: t.integers(3, 0, 300, "uint8"), "uint8 cannot hold 0 to 299"),
        (lambda t: t.using("pytorch"), "did you mean 'torch'"),
    ],
)
def test_bad_input(tensors, make, message):
    with pytest.raises(UsageError, match=message):
        make(tensors)


NESTED = st.recursive(
    st.integers(0, 9),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text("ab"), inner),
)


@given(NESTED)
def test_rebuilding_keeps_order_and_leaves_out_what_is_omitted(node):
    assert tree.rebuild(node, lambda leaf: leaf) is node
    (odd,), _ = tree.rebuild_call(([-1, node],), {}, lambda n: n if n % 2 else tree.OMIT)
    assert list(tree.leaves(odd)) == [-1, *(n for n in tree.leaves(node) if n % 2)]


def test_masks_and_permutations(tensors):
    assert sorted(tensors.permutation(50, "int32").tolist()) == list(range(50))
    assert 0.08 < float(tensors.mask((100, 100), 0.1).mean()) < 0.12
    with pytest.raises(UsageError, match="density from 0 to 1"):
        tensors.mask(4, density=50)


@pytest.mark.parametrize("sizes", [(4, 8), (2, 4, 8), (2, 3, 4, 5), (np.int64(4), 1)])
def test_loose_sizes_are_refused(tensors, sizes):
    with pytest.raises(UsageError, match="ambiguous; pass a shape as one tuple"):
        tensors.normal(*sizes)
    assert tensors.normal(4, mean=8).shape == tensors.normal(4, 0, 1).shape == (4,)
