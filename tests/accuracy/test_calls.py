"""The forms that a call can take, and what comes back."""

import re
from collections import namedtuple

import numpy as np
import pytest
from formulas import affine, on_host, rounded, row_sums, running_sum

import kernbench as kb
from kernbench.arrays import dtypes


@pytest.mark.parametrize("dtype", [name for name in dtypes.NAMES if not name.endswith("_x2")])
def test_every_dtype_is_copied_exactly_and_a_slip_is_seen(kerncheck, tensors, dtype):
    def copy(x, y, count):
        y.view("uint8")[...] = x.view("uint8")
        y.view("uint8")[count * y.itemsize :] = 0

    inexact = dtypes.is_inexact(dtypes.resolve(dtype))
    x = tensors.uniform(50, 1, 2, dtype) if inexact else tensors.integers(50, 1, 2, dtype)
    y = tensors.empty(50, dtype)
    assert kerncheck(copy, x, y, 50, reference=lambda x, _: x).error == 0
    with pytest.raises(kb.AccuracyError, match=r"1 of 50 .*\n.*worst at \[49\]"):
        kerncheck(copy, x, y, 49, reference=lambda x, _: x)


def test_the_reference_gets_widened_host_copies_and_everything_else_as_it_is(kerncheck, tensors):
    Layer, seen, token = namedtuple("Layer", "w b"), [], object()

    def kernel(layers, index, out, work, extra, *, scale):
        out[...] = layers[0].w[index] * scale + extra["b"]

    def reference(layers, index, extra, *, scale):
        seen.append((layers[0].w, layers[0].b, index, extra))
        return layers[0].w[index] * scale + extra["b"]

    layers, index = [Layer(tensors.normal(8), token)], tensors.integers(5, 0, 8, "int32")
    buffers, extra = (tensors.empty(5), tensors.scratch(3)), {"b": tensors.normal(5)}
    kerncheck(kernel, layers, index, *buffers, extra, kwargs={"scale": 3}, reference=reference)
    w, b, index, extra = seen[0]
    assert (type(w), w.dtype, index.dtype, extra["b"].dtype) == (np.ndarray, "f8", "i4", "f8")
    assert b is token


def test_scalars(kerncheck, tensors):
    x = tensors.normal(100)
    kerncheck(lambda x: float(x.sum()), x, reference=np.sum)
    kerncheck(lambda x: int(x.argmax()), x, reference=np.argmax)
    kerncheck(affine, tensors.normal(()), reference=affine)
    kerncheck(lambda x, out: np.sum(x, out=out), x, tensors.empty(()), reference=np.sum)
    with pytest.raises(kb.AccuracyError, match="worst: got"):
        kerncheck(lambda x: float(x.sum()) + 0.01, x, reference=np.sum)


def test_empty_arrays(kerncheck, tensors):
    assert kerncheck(affine, tensors.normal((0, 4)), reference=affine).output.shape == (0, 4)
    kerncheck(row_sums, tensors.normal((3, 0)), reference=row_sums)
    kerncheck(np.negative, tensors.normal(0), tensors.empty(0), reference=np.negative)


def test_non_contiguous_arrays(kerncheck, tensors):
    x, y = tensors.normal((6, 20))[::-1, ::2], tensors.empty((10, 12)).T[::2]
    kerncheck(np.negative, x, y, reference=np.negative)
    kerncheck(lambda x: np.negative(x, x), x, reference=np.negative, outputs=[x])
    with pytest.raises(kb.AccuracyError, match=r"the last 1 row\(s\); never written"):
        kerncheck(lambda x, y: np.negative(x[:-1], y[:-1]), x, y, reference=np.negative)


def test_aliasing_is_preserved(kerncheck, tensors):
    def add(x, y, out):
        assert y is out
        np.add(x, y, out)

    def reference(x, y, out):
        assert y is out
        return x + y

    x, y = tensors.normal(9), tensors.normal(9)
    kerncheck(add, x, y, y, reference=reference, outputs=[y])


def test_the_tests_arrays_end_as_after_one_call(kerncheck, tensors, device):
    x, y = tensors.normal(9), tensors.normal(9)
    x_before, y_before = device.to_host((x, y))
    result = kerncheck(lambda x, y: np.add(x, y, y), x, y, reference=np.add, outputs=[y])
    assert result.output is y
    assert np.array_equal(device.to_host(x), x_before)
    assert np.array_equal(device.to_host(y), x_before + y_before)
    assert (result.time, result.wall) == (None, None)


def test_each_implementation_keeps_its_own_output(kerncheck, tensors, device):
    def nudged(x, y):
        y[...] = np.nextafter(x, np.float32(9))

    x, y = tensors.normal(9), tensors.empty(9)
    result = kerncheck({"nudged": nudged, "exact": np.positive}, x, y, reference=lambda x: x)
    assert list(result) == ["nudged", "exact"]
    assert result["exact"].error == 0 < result["nudged"].error < 2e-7
    assert (device.to_host(result["nudged"].output) > device.to_host(x)).all()
    with pytest.raises(KeyError, match="did you mean 'exact'"):
        result["exakt"]


def test_a_slow_reference_runs_no_more_often_for_more_implementations(kerncheck, tensors):
    def count_runs(count):
        runs = []
        race = {str(i): affine for i in range(count)}
        kerncheck(race, x, reference=lambda x: runs.append(1) or affine(x))
        return len(runs)

    x = tensors.normal(10_000)
    assert count_runs(1) == count_runs(5) <= 12


def test_plain_rounding_costs_a_run_a_draw_and_two_for_the_resolution(kerncheck, tensors):
    runs = []
    kerncheck(
        np.square, tensors.normal(1000), reference=lambda x: runs.append(1) or x * x, stress=False
    )
    assert len(runs) == 4


@pytest.mark.parametrize("option", ["atol", "rtol"])
def test_the_suggested_tolerance_passes_and_half_of_it_does_not(kerncheck, tensors, option):
    x, kernel = tensors.constant(tensors.uniform(100, 1, 2)), lambda x: rounded(x, "float16")
    with pytest.raises(kb.AccuracyError) as failure:
        kerncheck(kernel, x, reference=lambda x: x)
    suggested = float(re.search(rf"{option}=([\d.e-]+)", str(failure.value))[1])
    kerncheck(kernel, x, reference=lambda x: x, **{option: suggested})
    with pytest.raises(kb.AccuracyError):
        kerncheck(kernel, x, reference=lambda x: x, **{option: suggested / 2})


def test_a_long_running_sum_is_told_about_accumulation_order(kerncheck, tensors, device):
    with pytest.raises(kb.AccuracyError, match=r"1,000,000 terms.*accumulation order may be"):
        kerncheck(on_host(device, running_sum), tensors.full(10**6, 0.1), reference=np.sum)


@pytest.mark.parametrize(
    ("spoil", "pattern"),
    [
        (np.s_[:, :2], "the first 2 of each row"),
        (np.s_[-3:], r"the last 3 row\(s\)"),
        (np.s_[:, 1::4], "from index 1, one in every 4 of each row"),
        (np.s_[-1, -5:], r"the last 5 element\(s\)"),
        (np.s_[[1, 2, 7], 5:15], "only in 3 of 10 rows"),
        (np.s_[:], "every element; off by a constant 0.5"),
        (np.arange(200).reshape(10, 20) % 19 != 3, "nearly every element"),
    ],
)
def test_the_pattern_is_named(kerncheck, tensors, spoil, pattern):
    def kernel(x):
        y = x.copy()
        y[spoil] += 0.5
        return y

    with pytest.raises(kb.AccuracyError, match=pattern):
        kerncheck(kernel, tensors.arange(200).reshape(10, 20), reference=lambda x: x)


def test_a_small_error_of_scale_is_told_from_rounding(kerncheck, tensors):
    def normalised(x, bias, ddof=0):
        return x / x.std(ddof=ddof) + bias

    arguments = tensors.normal(1000), tensors.normal(1000)
    with pytest.raises(kb.AccuracyError, match=r"too small by 1 part in .* a wrong divisor"):
        kerncheck(lambda x, bias: normalised(x, bias, 1), *arguments, reference=normalised)
    with pytest.raises(kb.AccuracyError, match="the size of float16 or TF32 rounding"):
        kerncheck(lambda x: x.astype("f2").astype("f4"), arguments[0], reference=lambda x: x)


def test_a_kernels_own_error_names_it_and_the_arrays_that_it_got(kerncheck, tensors):
    race = {"fine": abs, "foreign": lambda x: x.relu()}
    with pytest.raises(AttributeError, match=r"'foreign', which got \w+ arrays.*framework="):
        kerncheck(race, tensors.normal(3), reference=abs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "reference= is missing"),
        ({"reference": None}, "would check nothing"),
        ({"reference": np.ones(3)}, "not the result"),
        ({"reference": lambda x: None}, "the reference returned .None., not numbers"),
        ({"reference": affine, "rtoll": 1}, "unknown option 'rtoll' .did you mean 'rtol'"),
        ({"reference": affine, "atol": -1}, "pass a finite number, 0 or more"),
        ({"reference": affine, "rtol": np.nan}, "pass a finite number"),
        ({"reference": affine, "precision": "int8"}, "unknown precision 'int8'"),
        ({"reference": affine, "out_dtype": "float33"}, "unknown dtype 'float33'"),
        ({"reference": affine, "cache": "hot"}, "unknown cache 'hot'"),
        ({"reference": affine, "clock": "gpu"}, "unknown clock 'gpu'"),
        ({"reference": affine, "threshold": 5}, "write a percentage such as '5%'"),
        ({"reference": affine, "outputs": [np.ones(3)]}, "not an array argument of this call"),
    ],
)
def test_bad_options(kerncheck, tensors, options, message):
    with pytest.raises(kb.UsageError, match=message):
        kerncheck(affine, tensors.normal(3), **options)


def test_bad_calls(kerncheck, tensors):
    x, y = tensors.normal(3), tensors.empty(3)
    with pytest.raises(kb.UsageError, match="pass the function and then its arguments"):
        kerncheck(affine(x), reference=affine)
    with pytest.raises(kb.UsageError, match="the reference wants 'y'"):
        kerncheck(np.negative, x, y, reference=lambda x, y: -x)
    with pytest.raises(kb.UsageError, match="would go unchecked"):
        kerncheck(np.negative, x, y, reference=np.negative, outputs=[x])


def test_an_allocation_beyond_memory_is_refused_with_its_size(tensors):
    with pytest.raises(kb.DeviceError, match=r"shape \(1000000, 1000000\) needs 4.00 TB"):
        tensors.normal((10**6, 10**6))


@pytest.mark.kernbench(devices=["cpu"])
def test_a_check_beyond_memory_is_refused_before_any_copy(kerncheck):
    huge = np.broadcast_to(np.float32(1), (10**6, 10**6))
    with pytest.raises(kb.DeviceError, match=r"float64 reference needs 8\.00 TB"):
        kerncheck(np.sum, huge, reference=np.sum)


@pytest.mark.parametrize("made_in", ["own", "torch", "jax"])
@pytest.mark.parametrize("run_in", ["own", "numpy", "torch", "jax"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_arguments_are_converted_between_frameworks(
    kerncheck, tensors, device, made_in, run_in, dtype
):
    made_in, run_in = (device.framework if n == "own" else n for n in (made_in, run_in))
    pytest.importorskip(made_in)
    module, first = pytest.importorskip(run_in), []

    def double(x):
        assert isinstance(
            x, getattr(module, {"torch": "Tensor", "jax": "Array"}.get(run_in, "ndarray"))
        )
        return x + x

    def stale(x):
        first[:] = first or [x + x]
        return first[0]

    x = tensors.using(made_in).normal((3, 4), dtype=dtype)
    kerncheck(kb.Implementation(double, framework=run_in), x, reference=lambda x: 2 * x)
    with pytest.raises(kb.AccuracyError, match="cached"):
        kerncheck(kb.Implementation(stale, framework=run_in), x, reference=lambda x: 2 * x)


def test_torch_tensors_in_place_with_gradients_and_guards(kerncheck, tensors):
    pytest.importorskip("torch")
    x = tensors.using("torch").normal(8).requires_grad_()
    kerncheck(lambda x: x * 2, x, reference=lambda x: 2 * x)
    y = tensors.using("torch").normal(8)
    kerncheck(lambda y: y.mul_(2), y, reference=lambda y: 2 * y, outputs=[y])
    with pytest.raises(kb.AccuracyError, match=r"wrote 2 element\(s\) past the end of y"):
        kerncheck(
            lambda y: y.as_strided((10,), (1,)).zero_(), y, reference=np.zeros_like, outputs=[y]
        )


@pytest.mark.kernbench(devices=["cpu"])
def test_jax_refuses_to_narrow_float64_or_to_be_written(tensors):
    pytest.importorskip("jax")
    with pytest.raises(kb.UsageError, match="jax_enable_x64"):
        tensors.using("jax").normal(3, dtype="float64")
    with pytest.raises(kb.UsageError, match="return the result instead"):
        tensors.using("jax").empty(3)


def test_dict_outputs_are_matched_by_key(kerncheck, tensors):
    x, reference = tensors.normal(5), lambda x: {"y": -x, "h": x * x}
    kerncheck(lambda x: {"h": x * x, "y": -x}, x, reference=reference)
    kerncheck(lambda x: (-x, x * x), x, reference=reference)
    with pytest.raises(kb.AccuracyError, match=r"its outputs are \['a', 'b'\]"):
        kerncheck(lambda x: {"a": -x, "b": x * x}, x, reference=reference)


@pytest.mark.kernbench(devices=["cpu"])
def test_read_only_arrays_and_random_keys(kerncheck, tensors):
    x = tensors.normal(5)
    x.flags.writeable = False
    kerncheck(affine, x, reference=affine)
    key = pytest.importorskip("jax").random.key(0)
    kerncheck(lambda x, key: -x, x, key, reference=lambda x, key: -x)


def test_a_reference_that_hides_its_rounding_is_pointed_out(kerncheck, tensors):
    x, y = tensors.normal(1000), tensors.normal(1000)
    with pytest.raises(kb.AccuracyError, match="steps is unknown"):
        kerncheck(lambda x, y: (x * y + 20) - 20, x, y, reference=lambda x, y: np.asarray(x * y))
