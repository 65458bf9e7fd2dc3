"""Tuned code agrees with the reference on odd sizes, special values and any layout."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from kernel_calls import (
    BINARY,
    ELEMENTWISE,
    HALVES,
    IN_HALVES,
    NAMES,
    WITH_SCALAR,
    as_into,
    assert_outputs,
    convert,
    expected_outputs,
    host_call,
)

import kernbench as kb

pytestmark = pytest.mark.usefixtures("_quiet_numpy")
each_kernel = pytest.mark.parametrize("name", NAMES)
quick = settings(max_examples=30)
FLOAT32 = np.finfo(np.float32)
EDGES = np.array(
    [
        0,
        1e-45,
        1e-40,
        FLOAT32.tiny,
        1e-20,
        1e-4,
        17,
        87,
        88.7,
        88.8,
        104,
        FLOAT32.max,
        np.inf,
        np.nan,
    ]
)


def calls(name, device, smallest=1):
    sizes = st.integers(max(smallest, int(name == "hmax")), 70), st.integers(smallest, 7)
    halves = HALVES if device.kind == "cuda" and name in IN_HALVES else []
    dtypes = st.sampled_from(["float32", *halves])
    return st.builds(host_call, st.just(name), *sizes, st.integers(0, 15), dtypes)


def assert_within_ulps(device, output, wanted, ulps=4):
    found = device.to_host(output)
    np.testing.assert_allclose(found, wanted, rtol=ulps * FLOAT32.eps, atol=FLOAT32.tiny)


@each_kernel
@quick
@given(data=st.data())
def test_only_the_outputs_are_written(tuned, device, name, data):
    """At any alignment, with NaN on both sides of every array to expose a stray read."""
    args, params = data.draw(calls(name, device, smallest=0))
    margin = data.draw(st.sampled_from([16, 17]))
    padded = []

    def surround(array):
        whole = device.xp.asarray(np.pad(array.ravel(), margin, constant_values=np.nan))
        padded.append(whole)
        return whole[margin:-margin].reshape(array.shape)

    expected = expected_outputs(name, args, params)
    inputs = convert(surround, args)
    into = as_into([surround(np.full_like(output, np.nan)) for output in expected])
    tuned(name)(*inputs, **params, into=into)

    assert_outputs(device, into, expected)
    for after, before in zip(convert(device.to_host, inputs), args, strict=True):
        assert before is None or after.tobytes() == before.tobytes()
    for whole in map(device.to_host, padded):
        assert np.isnan([whole[:margin], whole[-margin:]]).all()


@each_kernel
@pytest.mark.parametrize(("n", "rows"), [(0, 3), (5, 0)])
def test_size_zero(tuned, device, name, n, rows):
    args, params = host_call(name, max(n, int(name == "hmax")), rows, variant=3)
    for run in (tuned(name), getattr(kb.kernels, name)):
        outputs = run(*convert(device.xp.asarray, args), **params)
        assert_outputs(device, outputs, expected_outputs(name, args, params))


@each_kernel
@quick
@given(data=st.data())
def test_nan_and_infinity_spread_as_in_the_reference(tuned, device, name, data):
    args, params = data.draw(calls(name, device))
    victim = data.draw(st.sampled_from([arg for arg in args if arg is not None and arg.size]))
    for value in data.draw(st.lists(st.sampled_from([np.nan, np.inf, -np.inf]), max_size=3)):
        victim.flat[data.draw(st.integers(0, victim.size - 1))] = value
    outputs = tuned(name)(*convert(device.xp.asarray, args), **params)
    assert_outputs(device, outputs, expected_outputs(name, args, params))


@pytest.mark.parametrize("name", ELEMENTWISE)
@quick
@given(values=arrays(np.float32, 12))
def test_elementwise_on_every_kind_of_float(tuned, device, name, values):
    values = np.concatenate([values, EDGES, -EDGES], dtype=np.float32)
    x, y = (grid.ravel() for grid in np.meshgrid(values, values))
    args = [x, y] if name in BINARY else [x]
    params = {"a": float(values[0])} if name in WITH_SCALAR else {}
    output = tuned(name)(*convert(device.xp.asarray, args), **params)
    assert_within_ulps(device, output, *expected_outputs(name, args, params))


@pytest.mark.kernbench(devices=["cuda"])
@pytest.mark.parametrize("name", ELEMENTWISE)
@pytest.mark.parametrize("dtype", HALVES)
def test_elementwise_on_every_half(tuned, device, name, dtype):
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    args = [x, np.random.default_rng(0).permutation(x)] if name in BINARY else [x]
    params = {"a": 3.0} if name in WITH_SCALAR else {}
    found = device.to_host(tuned(name)(*convert(device.xp.asarray, args), **params))
    (wanted,) = expected_outputs(name, args, params)
    limits = ml_dtypes.finfo(dtype)
    # Sums of bfloat16 lose an input that is subnormal in float32 too.
    least = max(float(limits.smallest_subnormal), 2 * float(FLOAT32.tiny))
    np.testing.assert_allclose(
        found.astype(float), wanted.astype(float), rtol=float(limits.eps), atol=least
    )
    assert (
        np.mean(found.view(np.uint16) == wanted.view(np.uint16), where=abs(wanted) > 1e-30) > 0.99
    )


@pytest.mark.parametrize("name", ["vexp", "vsigmoid", "vtanh"])
def test_the_relative_error_of_activations(tuned, device, name):
    x = np.linspace(-87, 88, 500_000, dtype="float32")
    expected = getattr(kb.kernels, name).reference(x.astype("float64"))
    found = device.to_host(tuned(name)(device.xp.asarray(x)))
    np.testing.assert_allclose(found, expected, rtol=5e-7)


@pytest.mark.parametrize("name", ["vexp", "vsigmoid", "vtanh"])
def test_activations_over_their_whole_range(tuned, device, name):
    sizes = np.concatenate([np.linspace(0, 110, 100_000), np.geomspace(1e-30, 1, 10_000)])
    x = np.concatenate([sizes, -sizes], dtype=np.float32)
    assert_within_ulps(device, tuned(name)(device.xp.asarray(x)), *expected_outputs(name, [x], {}))


@pytest.mark.parametrize(
    "name",
    ["softmax", "hmax", *(name for name in NAMES if name.startswith(("gru", "lstm")))],
)
@pytest.mark.parametrize("size", [1e-30, 100, 1e37])
def test_extreme_inputs_saturate(tuned, device, name, size):
    args, params = host_call(name, 64, variant=3)
    args[0] *= size
    outputs = tuned(name)(*convert(device.xp.asarray, args), **params)
    assert_outputs(device, outputs, expected_outputs(name, args, params))


@pytest.mark.parametrize("n", [5, 40_000, 300_000])
def test_softmax_of_a_mostly_masked_row(tuned, device, n):
    x = np.full((1, n), -np.inf, np.float32)
    x[0, -2:] = 7
    assert tuned("softmax")(device.xp.asarray(x)).tolist() == [[0] * (n - 2) + [0.5, 0.5]]


@each_kernel
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_strided_arrays_and_other_dtypes(tuned, device, name, dtype):
    args, params = host_call(name, 9, variant=3, dtype=dtype)
    expected = expected_outputs(name, args, params)

    def strided(array):
        return device.xp.asarray(np.stack([array, array], axis=-1))[..., 0]

    for run in (getattr(kb.kernels, name), tuned(name)):
        assert_outputs(device, run(*convert(strided, args), **params), expected)
        into = as_into([strided(np.zeros_like(output)) for output in expected])
        run(*convert(device.xp.asarray, args), **params, into=into)
        assert_outputs(device, into, expected)


@pytest.mark.parametrize(
    "name", ["vadd", "vexp", "hsum", "softmax", "seqpool", "matmul", "gru_h1", "gru"]
)
def test_an_output_may_overlap_an_input(tuned, device, name):
    args, params = host_call(name, 40, rows=40, variant=2)
    (wanted,) = expected = expected_outputs(name, args, params)
    memory = device.xp.asarray(np.append(args[0], args[0]))
    first = memory[: args[0].size].reshape(args[0].shape)
    into = memory[3 : 3 + wanted.size].reshape(wanted.shape)
    tuned(name)(first, *convert(device.xp.asarray, args[1:]), **params, into=into)
    assert_outputs(device, into, expected)


@pytest.mark.parametrize("n", [20_003, 400_003, 5_000_003])
@pytest.mark.parametrize("skipped", [0, 1])
def test_a_reduction_sees_every_element_once(tuned, device, n, skipped):
    x = device.xp.ones(n + skipped, "float32")[skipped:]
    assert tuned("hsum")(x) == n
    for value, place in enumerate([0, n // 2, n - 4, n - 1], 2):
        x[place] = value
        assert tuned("hmax")(x) == value
