"""Kernels that are right at the size that the test gives, and wrong beside it."""

import numpy as np
import pytest
from formulas import double

import kernbench as kb

pytestmark = pytest.mark.kernbench(devices=["cpu"])
SHAPES = {"stress": ["shapes"]}


def seen_by(kerncheck, fn, *args, **options):
    """The shapes of the arguments, and the numbers, of each call that a right kernel gets."""
    seen = []

    def kernel(*given):
        seen.append(tuple(tuple(a.shape) if hasattr(a, "shape") else a for a in given))
        return fn(*given)

    result = kerncheck(kernel, *args, **{"reference": fn} | SHAPES | options)
    assert "shapes" in result.stress["tried"]
    return set(seen)


def test_the_smallest_failure_and_the_nearest_pass_are_named(refused, tensors):
    def kernel(x):
        return np.where(np.arange(x.shape[1]) < 64, 2 * x, 0).astype(x.dtype)

    error = refused(kernel, tensors.normal((8, 64)), reference=double, **SHAPES)
    assert error.draw == "shapes: x (1, 65)"
    assert "the nearest to pass is x (1, 64)" in str(error)


def test_a_tail_that_is_left_unwritten(refused, tensors):
    def kernel(x, y):
        whole = len(x) // 32 * 32
        y[:whole] = 2 * x[:whole]

    x, y = tensors.normal((64, 128)), tensors.empty((64, 128))
    error = refused(kernel, x, y, reference=double, stress=True)
    assert error.draw == "shapes: x (1, 1), y (1, 1)"
    assert "the nearest to pass is x (32, 1), y (32, 1)" in str(error)


@pytest.mark.parametrize("axis", range(3))
def test_each_extent_of_a_square_product_moves_alone(refused, tensors, axis):
    def kernel(a, b, out):
        sizes = [*a.shape, b.shape[1]]
        is_odd_one = sizes.pop(axis) != sizes[0] == sizes[1]
        out[...] = a @ b + is_odd_one

    arrays = tensors.normal((16, 16)), tensors.normal((16, 16)), tensors.empty((16, 16))
    refused(kernel, *arrays, reference=lambda a, b: a @ b, **SHAPES)


def test_no_argument_is_ever_broadcast(kerncheck, tensors):
    x, y, bias = tensors.normal((8, 8)), tensors.normal((8, 8)), tensors.normal((1, 8))
    seen = seen_by(kerncheck, lambda x, y, bias: x + y + bias, x, y, bias)
    assert all(x == y and bias == (1, x[1]) for x, y, bias in seen)
    assert {x for x, _, _ in seen} >= {(1, 1), (3, 3), (5, 5), (9, 9), (16, 16), (8, 9), (9, 8)}


def test_nor_is_one_that_the_reference_splits(kerncheck, tensors):
    gated = lambda gates, h: np.split(gates, 3)[1] * h  # noqa: E731
    seen = seen_by(kerncheck, gated, tensors.normal(48), tensors.normal(16))
    assert all(gates == (3 * h[0],) for gates, h in seen)


def test_a_top_k_keeps_its_k(kerncheck, tensors):
    seen = seen_by(kerncheck, lambda x: np.sort(x)[:, :4], tensors.normal((9, 32)))
    assert min(columns for [(_, columns)] in seen) > 4


def test_a_batch_of_one_grows(kerncheck, tensors):
    seen = seen_by(kerncheck, np.multiply, tensors.normal((1, 8)), tensors.normal((1, 8)))
    assert ((3, 8), (3, 8)) in seen


def test_numbers_follow_sizes_and_strides(kerncheck, tensors):
    x = tensors.normal((12, 40))[:, :32]
    seen = seen_by(kerncheck, lambda x, *_: 2 * x, x, 32, 12 * 32, 40, 7)
    assert {shape for shape, *_ in seen} >= {(12, 33), (13, 32)}
    for (rows, columns), width, size, stride, other in seen - {((12, 32), 32, 384, 40, 7)}:
        assert (width, size, stride, other) == (columns, rows * columns, columns, 7)


def test_an_axis_is_no_size(kerncheck, tensors):
    def total(x, axis):
        return x.sum(axis)

    def kernel(x, axis):
        assert axis == 2
        return x.sum(-1)

    stress = kerncheck(kernel, tensors.normal((2, 5, 7)), 2, reference=total, **SHAPES).stress
    assert (stress["tried"], stress["skipped_draws"]) == (["shapes"], [])


@pytest.mark.parametrize("is_own", [False, True])
@pytest.mark.parametrize("high", [200, 150])
def test_indices_stay_within_what_they_index(kerncheck, tensors, is_own, high):
    at = np.random.default_rng(0).integers(0, high, 16) if is_own else tensors.integers(16, 0, high)

    def kernel(x, at):
        assert 0 <= at.min() <= at.max() < len(x)
        return x[at]

    x, reference = tensors.normal((200, 4)), lambda x, at: x.take(at, 0, mode="wrap")
    stress = kerncheck(kernel, x, at, reference=reference, **SHAPES).stress
    assert (stress["skipped_draws"], stress["unreached"]) == ([], {})


def test_offsets_and_permutations_stay_what_they_are(kerncheck, tensors):
    def pooled(x, offsets, order):
        return np.add.reduceat(x[order], offsets[:-1])

    def kernel(x, offsets, order):
        assert (offsets[0], offsets[-1], sorted(order)) == (0, len(x), [*range(len(x))])
        assert (np.diff(offsets) > 0).all()
        lengths.add(len(x))
        return pooled(x, offsets, order)

    lengths, given = set(), (*tensors.ragged([5, 20, 7], 6), tensors.permutation(32))
    assert kerncheck(kernel, *given, reference=pooled, **SHAPES).stress["skipped_draws"] == []
    assert lengths >= {3, 17, 33, 64}


def test_lengths_stay_within_a_paged_cache(kerncheck, tensors):
    def total(cache, table, lengths):
        pairs = zip(table, lengths, strict=True)
        return np.stack([cache[pages].reshape(-1)[:n].sum() for pages, n in pairs])

    def kernel(cache, table, lengths):
        assert lengths.max() <= table.shape[1] * cache.shape[1]
        assert table.max() < len(cache)
        return total(cache, table, lengths)

    given = tensors.normal((50, 16)), tensors.integers((4, 6), 0, 50), tensors.integers(4, 1, 90)
    stress = kerncheck(kernel, *given, reference=total, **SHAPES).stress
    assert (stress["skipped_draws"], stress["unreached"]) == ([], {})


def test_derived_arrays_are_worked_out_again(kerncheck, tensors):
    x = tensors.normal((6, 20))
    unit = tensors.derive(lambda x: x / np.linalg.norm(x, axis=1, keepdims=True), x)
    reference = lambda unit: unit * (unit * unit).sum(1, keepdims=True)  # noqa: E731
    assert kerncheck(np.copy, unit, reference=reference, **SHAPES).stress["tried"] == ["shapes"]


def test_extents_in_steps_and_in_proportion(kerncheck, tensors):
    def turned(x, angles):
        return x.reshape(len(x), -1, 2) * angles.reshape(x.shape[1] // 2, 1)

    seen = seen_by(kerncheck, turned, tensors.normal((5, 32)), tensors.normal(16))
    assert seen >= {((5, 34), (17,)), ((5, 2), (1,))}
    seen = seen_by(kerncheck, lambda x: x.reshape(-1, 8).sum(1), tensors.normal(64))
    assert seen >= {((8,),), ((72,),)}


def test_equal_extents_that_mean_different_things(kerncheck, tensors):
    def gated(merged, q, k):
        return merged * (q * k).reshape(merged.shape)

    arrays = [tensors.normal(shape) for shape in ((2, 16, 16), (2, 16, 4, 4), (2, 16, 4, 4))]
    seen = {q for _, q, _ in seen_by(kerncheck, gated, *arrays)}
    assert seen >= {(2, 17, 4, 4), (2, 16, 5, 4), (2, 16, 4, 5)}


def test_a_row_that_is_longer_than_the_largest_block(refused, tensors):
    kernel = lambda x: x[:, :1000].sum(1)  # noqa: E731
    error = refused(kernel, tensors.normal((8, 100)), reference=lambda x: x.sum(1), **SHAPES)
    assert error.draw == "shapes: x (1, 1001)"


def test_an_array_that_the_reference_ignores_is_not_moved_alone(kerncheck, tensors):
    x = tensors.normal((8, 8))
    seen = seen_by(kerncheck, lambda x, _: 2 * x, x, tensors.normal((8, 8)))
    assert all(x == other for x, other in seen)


def test_a_workspace_of_unknown_size_is_never_outgrown(kerncheck, tensors):
    def kernel(x, partial):
        partial[: len(x) // 16] = 0
        assert len(x) <= 64
        return 2 * x

    stress = kerncheck(kernel, tensors.normal(64), tensors.scratch(4), reference=double, **SHAPES)
    assert (stress.stress["tried"], stress.stress["skipped_draws"]) == (["shapes"], [])


@pytest.mark.parametrize("allocates", [False, True])
def test_a_kernel_that_assumes_the_old_size_finds_room(refused, tensors, allocates):
    def kernel(x, *given):
        [y] = given or [np.empty_like(x)]
        old = np.lib.stride_tricks.as_strided(y, (1 << 16,), y.strides)
        old[...] = 2 * np.lib.stride_tricks.as_strided(x, old.shape, x.strides)
        return y

    arrays = [tensors.normal(1 << 16)] + [tensors.empty(1 << 16)] * (not allocates)
    refused(kernel, *arrays, reference=double, saying="past the end", **SHAPES)


def test_the_row_lists_what_the_kernel_refused(kernbench, tensors):
    def kernel(x):
        if x.shape[-1] % 16:
            raise ValueError("rows must be a multiple of 16 long")
        return 2 * x

    stress = kernbench(kernel, tensors.normal((8, 64)), reference=double, **SHAPES).stress
    assert "shapes: x (8, 65)" in stress["skipped_draws"]
    assert "shapes: x (8, 48)" not in stress["skipped_draws"]
    assert set(stress["causes"]) == {"the kernel refused it: rows must be a multiple of 16 long"}


@pytest.mark.filterwarnings("ignore:no stress draw could be tried")
def test_one_that_refuses_all_has_not_been_tried(kerncheck, tensors):
    kernel = lambda x: 2 * x.reshape(7)  # noqa: E731
    assert kerncheck(kernel, tensors.normal(7), reference=double, **SHAPES).stress["tried"] == []


def test_dispatch_is_asked_again(kerncheck, tensors):
    kernel = kb.Kernel("double", double)
    kernel.implementation("any")(double)
    kernel.implementation("even", when=lambda x: len(x) % 2 == 0)(lambda x: x * (2 + len(x) % 2))
    result = kerncheck(kernel, tensors.normal(8), **SHAPES)
    assert "shapes: x (9,)" in result["even"].stress["skipped_draws"]
    assert result["any"].stress["skipped_draws"] == []


def test_in_a_race_only_the_wrong_one_is_blamed(kerncheck, tensors):
    def spills(x, y):
        np.lib.stride_tricks.as_strided(y, (max(64, len(x)),), y.strides)[...] = 0
        y[...] = 2 * x

    race = {"spills": spills, "right": lambda x, y: np.multiply(x, 2, out=y)}
    arrays = tensors.normal(64), tensors.empty(64)
    result = kerncheck(race, *arrays, reference=double, on_error="record", **SHAPES)
    assert list(result.failed) == ["spills"]
    np.testing.assert_array_equal(arrays[1], 2 * arrays[0])


def test_a_backward_pass(kerncheck, refused, torch, t):
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(context, x, w, block):
            context.save_for_backward(x, w)
            context.rows = len(x) // block * block
            return x * w

        @staticmethod
        def backward(context, dy):
            x, w = context.saved_tensors
            return dy * w, (dy * x)[: context.rows].sum(0), None

    arrays, options = (t.normal((16, 16)), t.normal(16)), {"reference": torch.mul, **SHAPES}
    kerncheck(lambda x, w: Scale.apply(x, w, 1), *arrays, passes="backward", **options)
    refused(lambda x, w: Scale.apply(x, w, 4), *arrays, passes="backward", **options)


def test_a_backward_kernel(kerncheck, tensors):
    def backward(x, dy, dx, most=np.inf):
        dx[...] = dy[:, None] * 2 * x * (np.arange(x.shape[1]) < most)

    arrays = tensors.normal((8, 8)), tensors.normal(8), tensors.empty((8, 8))
    options = {"reference": lambda x: (x * x).sum(1), **SHAPES}
    assert kerncheck.grad(backward, *arrays, **options).stress["skipped_draws"] == []
    with pytest.raises(kb.AccuracyError, match=r"shapes: x \(1, 9\)"):
        kerncheck.grad(lambda x, dy, dx: backward(x, dy, dx, 8), *arrays, **options)


def test_a_module_keeps_the_axes_of_its_weights(kerncheck, refused, torch, t):
    layer, x = torch.nn.Linear(16, 4), t.normal((16, 16))
    assert {x[1] for [x] in seen_by(kerncheck, layer, x)} == {16}
    refused(lambda x: layer(x) * (len(x) > 1), x, reference=layer, **SHAPES)


def test_an_update_in_place(kerncheck, refused, tensors):
    def step(w, gradient):
        w -= 0.1 * gradient

    w, gradient = tensors.normal(32), tensors.normal(32)
    kerncheck(step, w, gradient, reference=step, **SHAPES)
    refused(lambda w, g: step(w[:32], g[:32]), w, gradient, reference=step, **SHAPES)


def test_jax(refused, tensors):
    jnp = pytest.importorskip("jax.numpy")
    x = tensors.using("jax").normal(8)
    error = refused(lambda x: jnp.exp(x) * (len(x) != 9), x, reference=jnp.exp, **SHAPES)
    assert error.draw == "shapes: x (9,)"
