"""Kernels whose values are plausible but wrong. Each must be caught with no tolerance given."""

import numpy as np
import pytest
from formulas import affine, gelu, layer_norm, on_host, rounded, row_dots, row_sums, softmax


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_zeros_or_a_constant_for_a_wide_softmax(refused, tensors, dtype):
    x = tensors.uniform((1, 400_000), -2, 2, dtype=dtype)
    refused(np.zeros_like, x, reference=softmax, saying="zero where the reference is not")
    refused(lambda x: np.full_like(x, 1 / x.size), x, reference=softmax, saying="one constant")


def test_zeros_for_tiny_outputs(refused, tensors):
    refused(np.zeros_like, tensors.normal(100), reference=lambda x: x * 1e-30)


def test_an_exp_that_flushes_small_results(refused, tensors):
    refused(lambda x: np.exp(x) * (x > -15), tensors.uniform(1000, -20, 20), reference=np.exp)


@pytest.mark.parametrize("index", [0, 1_234_567, 1_999_999])
@pytest.mark.slow
def test_one_element_in_millions(refused, tensors, index):
    def kernel(x):
        y = affine(x)
        y[index] += 1e-3
        return y

    saying = rf"1 of 2,000,000 elements(.|\n)*worst at \[{index}\]"
    refused(kernel, tensors.normal(2_000_000), reference=affine, saying=saying)


@pytest.mark.parametrize("low", [-1, 0])
@pytest.mark.parametrize("shape", [(100,), (4096,), (50, 4096), (100_000,)], ids=str)
def test_a_dropped_last_term(refused, tensors, shape, low):
    x, y = tensors.uniform(shape, low, 1), tensors.uniform(shape, low, 1)
    refused(lambda x: row_sums(x[..., :-1]), x, reference=row_sums)
    refused(lambda x, y: row_dots(x[..., :-1], y[..., :-1]), x, y, reference=row_dots)


def test_an_off_by_one_divisor_in_a_long_signed_mean(refused, tensors):
    refused(lambda x: x.sum() / (x.size - 1), tensors.normal(100_000), reference=np.mean)


def test_a_dropped_term_among_equal_ones(refused, tensors):
    refused(lambda x: x[:-1].sum(), tensors.full(4096, 0.1), reference=np.sum)


@pytest.mark.parametrize(("dtype", "k"), [("float32", 4096), ("float16", 1024)])
def test_a_dropped_term_in_matmul(refused, tensors, dtype, k):
    a, b = tensors.normal((32, k), dtype=dtype), tensors.normal((k, 32), dtype=dtype)
    refused(lambda a, b: a[:, :-1] @ b[:-1], a, b, reference=np.matmul)


def test_a_dropped_term_under_softmax(refused, tensors):
    def kernel(x):
        return np.exp(x) / np.exp(x[:, :-1]).sum(-1, keepdims=True)

    refused(kernel, tensors.uniform((4, 4096), -2, 2), reference=softmax)


@pytest.mark.parametrize(("dtype", "n"), [("float32", 4096), ("float32", 30_000), ("float16", 32)])
def test_an_off_by_one_divisor(refused, tensors, dtype, n):
    x = tensors.normal((8, n), mean=1, dtype=dtype)
    refused(lambda x: x.sum(-1) / (n - 1), x, reference=lambda x: x.mean(-1))
    refused(lambda x: layer_norm(x, ddof=1), x, reference=layer_norm)
    refused(lambda x: x.var(-1, ddof=1), x, reference=lambda x: x.var(-1))


@pytest.mark.parametrize(("dtype", "inner"), [("float32", "float16"), ("float64", "float32")])
@pytest.mark.parametrize(
    ("formula", "shapes"),
    [
        (affine, [(1000,)]),
        (np.exp, [(1000,)]),
        (softmax, [(4, 4096)]),
        (layer_norm, [(4, 4096)]),
        (row_sums, [(4096,)]),
        (row_dots, [(4096,)] * 2),
        (row_dots, [(100_000,)] * 2),
        (np.matmul, [(16, 4096), (4096, 16)]),
    ],
)
def test_lower_precision_inside(refused, tensors, formula, shapes, dtype, inner):
    inputs = [tensors.normal(shape, dtype=dtype) for shape in shapes]
    refused(lambda *a: formula(*(rounded(x, inner) for x in a)), *inputs, reference=formula)


def test_bfloat16_inside_a_float16_kernel(refused, tensors, device):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    kernel = on_host(device, lambda x: np.exp(x.astype(bfloat16)).astype("float16"))
    refused(kernel, tensors.normal(10_000, dtype="float16"), reference=np.exp)


def test_a_long_sum_accumulated_in_float16(refused, tensors, device):
    kernel = on_host(device, lambda x: np.cumsum(x, -1, dtype="float16")[:, -1])
    refused(kernel, tensors.uniform((8, 4096), 0, 1, dtype="float16"), reference=row_sums)


def test_declared_tf32_does_not_admit_a_dropped_term(refused, tensors):
    a, b = tensors.normal((32, 512)), tensors.normal((512, 32))
    refused(lambda a, b: a[:, 1:] @ b[1:], a, b, reference=np.matmul, precision="tf32")


def test_a_rough_approximation(refused, tensors):
    x = tensors.normal(1000)
    refused(lambda x: x / (1 + np.exp(-1.702 * x)), x, reference=gelu)
    refused(lambda x: np.exp(x) * (1 + 1e-5 * np.sin(50 * x)), x, reference=np.exp)


def test_the_second_of_two_outputs(refused, tensors):
    def into(x, low, high):
        low[...], high[...] = x - 1, x + 1.001

    x, reference = tensors.normal(100), lambda x: (x - 1, x + 1)
    refused(lambda x: (x - 1, x + 1.001), x, reference=reference, saying="output 2 of 2")
    buffers = tensors.empty(100), tensors.empty(100)
    refused(into, x, *buffers, reference=reference, saying=r"output 2 of 2 \(high\)")
    refused(lambda x: x - 1, x, reference=reference, saying="has 1 output.* reference has 2")


@pytest.mark.parametrize(("through", "bits"), [("float32", 30), ("float64", 60)])
@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_large_integers_through_floats(refused, tensors, dtype, through, bits):
    x = tensors.integers(100, 1 << bits, 2 << bits, dtype=dtype)
    kernel = lambda x: rounded(x, through) + 1  # noqa: E731
    refused(kernel, x, reference=lambda x: x + 1, saying="are wrong")
    refused(lambda x: x.astype(through), x, reference=lambda x: x, saying="cannot hold every")


def test_integer_results_are_not_excused_by_float_inputs(refused, tensors):
    x = tensors.normal((100, 50))
    refused(lambda x: x.argmax(-1) ^ 1, x, reference=lambda x: x.argmax(-1))


def test_the_wrong_side_of_a_step(refused, tensors):
    out, dout = np.maximum(tensors.normal(1000), 0), tensors.normal(1000)
    refused(lambda y, dy: dy * (y >= 0), out, dout, reference=lambda y, dy: dy * (y > 0))
    whole = tensors.arange(-50, 50)
    refused(lambda x: x * (x >= 3), whole, reference=lambda x: x * (x > 3))
    refused(lambda x: x >= 3, whole, reference=lambda x: x > 3)


def test_a_step_elsewhere_does_not_loosen_the_rest(refused, tensors):
    def kernel(x):
        y = np.floor(x * 1000)
        y[777] += 1
        return y

    refused(kernel, tensors.normal(300_000), reference=lambda x: np.floor(x * 1000))


def test_a_mask_does_not_loosen_the_rest(refused, tensors):
    scores = np.random.default_rng(0).normal(size=(64, 64)) + np.triu(np.full((64, 64), -1e9), -8)
    x = tensors.from_numpy(scores[12:], dtype="float32")
    refused(lambda x: softmax(x * 1.01), x, reference=softmax)


def test_a_conjugated_or_transposed_result(refused, tensors):
    z = tensors.normal(100, dtype="complex64")
    refused(lambda z: z * z.conj(), z, reference=np.square)
    x = tensors.normal((20, 20))
    refused(lambda x: affine(x).T, x, reference=affine, saying="transposed")


def test_nan_for_a_finite_reference_even_when_allowed(refused, tensors):
    x = tensors.normal(100)
    refused(lambda x: x * np.nan, x, reference=lambda x: x, allow_nonfinite=True)


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_nonfinite_against_the_same(refused, kerncheck, tensors, value):
    x = tensors.from_numpy([1, value, 2], dtype="float32")
    refused(affine, x, reference=affine, saying="inf or NaN at 1 of 3 .* cannot fail")
    assert kerncheck(affine, x, reference=affine, allow_nonfinite=True).error == 0
    refused(lambda x: np.nan_to_num(affine(x)), x, reference=affine, allow_nonfinite=True)


def test_a_reference_that_overflows_only_the_outputs_dtype(refused, kerncheck, tensors):
    def kernel(x):
        with np.errstate(over="ignore"):
            return np.exp(x)

    x = tensors.uniform(100, 80, 100)
    refused(kernel, x, reference=np.exp, saying="inf in float32, so this check cannot fail")
    kerncheck(kernel, x, reference=np.exp, allow_nonfinite=True)


def test_shapes_that_merely_broadcast(refused, tensors):
    x = tensors.normal((8, 8))
    refused(lambda x: x.sum(-1, keepdims=True), x, reference=row_sums, saying=r"shape \(8, 1\)")
    refused(lambda x: x[0], tensors.full(5, 1), reference=lambda x: x, saying=r"shape \(\)")


def test_an_empty_result(refused, tensors):
    x = tensors.normal(8)
    refused(lambda x: x[:0], x, reference=affine, saying=r"shape \(0,\)")
    refused(lambda x: x[:0], x, reference=lambda x: x[:0], saying="cannot fail")
    refused(lambda x: (), x, reference=lambda x: (), saying="cannot fail")
    refused(lambda x: None, x, reference=affine, saying="returned None")
    refused(lambda x: (v for v in x), x, reference=affine, saying="returned a generator")


def test_a_tolerance_that_zeros_would_meet(refused, tensors):
    x = tensors.uniform((1, 100_000))
    refused(softmax, x, reference=softmax, atol=1e-3, saying="cannot fail: all zeros would pass")
    refused(affine, x, reference=affine, rtol=1, saying="cannot fail")
    tiny = lambda x: x * 1e-20 * 1e-20  # noqa: E731
    refused(tiny, x, reference=tiny, saying="cannot fail")


def test_a_wider_or_narrower_dtype(refused, tensors):
    x = tensors.normal(8)
    for dtype in ("float64", "float16"):
        saying = f"is {dtype}, but the widest float input is float32"
        refused(lambda x, d=dtype: x.astype(d), x, reference=lambda x: x, saying=saying)


def test_an_activation_gets_a_rounding_of_one_and_no_more(refused, tensors):
    sigmoid = lambda x: 1 / (1 + np.exp(-x))  # noqa: E731
    x = tensors.uniform(1000, -20, 20)
    refused(lambda x: sigmoid(np.maximum(x, -13)), x, reference=sigmoid)
    refused(lambda x: np.exp(x) * (x > -16), tensors.uniform(1000, -20, 0), reference=np.exp)
    refused(lambda x: x * (abs(x) > 2e-7), tensors.normal(1000, std=1e-6), reference=lambda x: x)


def test_an_index_between_two_right_ones(refused, tensors):
    x = tensors.from_numpy(np.tile([0.3, 0.1, 0.2, 0.3], (8, 1)), dtype="float32")
    refused(lambda x: x.argmax(-1) + 1, x, reference=lambda x: x.argmax(-1))


def test_the_wrong_side_of_an_exact_tie(refused, tensors):
    halves = tensors.arange(0.5, 100)
    refused(lambda x: np.floor(x + 0.5), halves, reference=np.rint)


def test_quantising_half_precision_by_truncation(refused, tensors):
    x, reference = tensors.uniform(1000, dtype="float16"), lambda x: np.rint(x * 1000).astype(int)
    refused(lambda x: (x.astype("float32") * 1000).astype(int), x, reference=reference)


def test_large_integers_in_a_float_output_beside_float_inputs(refused, tensors):
    i, x = tensors.integers(100, 2**30, 2**40), tensors.normal(100)
    kernel = lambda i, x: (i.astype("float32"), x)  # noqa: E731
    refused(kernel, i, x, reference=lambda i, x: (i, x), saying="cannot hold every integer")


@pytest.mark.parametrize(("dtype", "scale"), [("bfloat16", 1.05), ("float16", 1.006)])
def test_a_half_precision_result_that_is_a_little_too_large_everywhere(
    refused, tensors, device, dtype, scale
):
    kernel = on_host(device, lambda x: (scale * softmax(x.astype("float32"))).astype(x.dtype))
    refused(kernel, tensors.normal((16, 1000), std=3, dtype=dtype), reference=softmax)


def test_a_matmul_accumulated_in_float16(refused, tensors):
    def kernel(a, b):
        return sum(a[:, k, None] * b[k] for k in range(len(b)))

    a, b = tensors.normal((32, 512), dtype="float16"), tensors.normal((512, 32), dtype="float16")
    refused(kernel, a, b, reference=np.matmul)


def test_dicts_are_matched_by_key_at_any_depth(kerncheck, refused, tensors):
    def reference(x):
        return 2 * x, {"low": x.min(-1), "high": x.max(-1)}

    x = tensors.normal((8, 16))
    kerncheck(lambda x: (2 * x, {"high": x.max(-1), "low": x.min(-1)}), x, reference=reference)
    refused(lambda x: (2 * x, {"high": x.min(-1), "low": x.max(-1)}), x, reference=reference)


def test_a_vast_expected_value_does_not_excuse_an_ordinary_one(refused, tensors):
    def reference(x):
        return np.where(x > 0, x, -1e200 * (1 + x * x))

    refused(lambda x: 1 * x, tensors.normal(200), reference=reference, allow_nonfinite=True)
