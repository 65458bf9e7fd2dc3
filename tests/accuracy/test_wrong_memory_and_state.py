"""Kernels that misuse memory or keep state. Each must be caught, on every device."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from formulas import affine, beyond

from kernbench import AccuracyError, Implementation

DTYPES = ["float16", "float32", "float64", "complex64", "int32", "uint8", "bool"]


def draw(tensors, shape, dtype):
    if dtype in ("int32", "uint8", "bool"):
        return tensors.integers(shape, 0, 2, dtype=dtype)
    return tensors.normal(shape, dtype=dtype)


def same(x):
    return x


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_unwritten_tail(kerncheck, tensors, dtype):
    def kernel(x, y):
        y[:, :-3] = x[:, :-3]

    saying = "are wrong" if dtype == "bool" else "the last 3 of each row; never written"
    with pytest.raises(AccuracyError, match=saying):
        kerncheck(
            kernel, draw(tensors, (9, 67), dtype), tensors.empty((9, 67), dtype), reference=same
        )


@pytest.mark.parametrize("value", [0, 1, np.nan])
def test_an_unwritten_element_whatever_its_right_value(kerncheck, tensors, value):
    def kernel(x, y):
        y[1:] = x[1:]

    x, y = tensors.full(4, value), tensors.empty(4)
    with pytest.raises(AccuracyError, match="never written"):
        kerncheck(kernel, x, y, reference=same, allow_nonfinite=True)


@pytest.mark.parametrize("combine", [np.add, np.fmax, np.fmin])
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_an_output_that_is_accumulated_into(kerncheck, tensors, combine, dtype):
    def kernel(x, y):
        with np.errstate(all="ignore"):
            combine(y, x, out=y)

    with pytest.raises(AccuracyError, match="are wrong"):
        kerncheck(kernel, draw(tensors, 100, dtype), tensors.empty(100, dtype), reference=same)


@pytest.mark.parametrize("size", [16, 1000, 300_000])
@pytest.mark.parametrize("random", [True, False])
def test_a_fresh_allocation_that_inherits_a_right_answer(kerncheck, tensors, size, random):
    def fill(x, count):
        y = np.empty_like(x)
        np.multiply(x[:count], 2, out=y[:count])
        return y

    x = tensors.normal(size) if random else tensors.arange(size)
    for _ in range(3):
        fill(x, size)
    race = {"whole": lambda x: fill(x, size), "lazy": lambda x: fill(x, size - 1)}
    with pytest.raises(AccuracyError, match="lazy: 1 of"):
        kerncheck(race, x, reference=lambda x: 2 * x)


def test_a_fresh_torch_allocation_that_inherits_a_right_answer(kerncheck, tensors):
    torch = pytest.importorskip("torch")

    def fill(x, count):
        y = torch.empty_like(x)
        torch.mul(x[:count], 2, out=y[:count])
        return y

    x = tensors.using("torch").arange(5000)
    fill(x, 5000)
    with pytest.raises(AccuracyError, match="are wrong"):
        kerncheck(lambda x: fill(x, 4999), x, reference=lambda x: 2 * x)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("offset", "side"), [(50, "past the end"), (200, "past the end"), (-1, "before the start")]
)
def test_a_copy_past_either_end(kerncheck, tensors, device, dtype, offset, side):
    def kernel(x, y):
        y[...] = x
        beyond(device.xp, y, offset).view("uint8")[...] = beyond(device.xp, x, offset).view("uint8")

    with pytest.raises(AccuracyError, match=rf"wrote 1 element\(s\) {side} of y"):
        kerncheck(kernel, draw(tensors, 50, dtype), tensors.empty(50, dtype), reference=same)


def test_an_update_in_place_past_the_end(kerncheck, tensors, device):
    def kernel(x):
        x *= 2
        with np.errstate(invalid="ignore"):
            beyond(device.xp, x, 50)[...] *= 2

    x = tensors.normal(50)
    with pytest.raises(AccuracyError, match="past the end of x"):
        kerncheck(kernel, x, reference=lambda x: 2 * x, outputs=[x])


def test_a_write_past_a_scratch_buffer(kerncheck, tensors, device):
    def kernel(x, work):
        beyond(device.xp, work, 8)[...] = 0
        return affine(x)

    with pytest.raises(AccuracyError, match="past the end of work"):
        kerncheck(kernel, tensors.normal(8), tensors.scratch(8), reference=affine)


def test_a_write_between_the_rows_of_a_view(kerncheck, tensors):
    padded = tensors.empty((4, 16))

    def kernel(x, y):
        padded[:, :10] = 0
        y[...] = x

    with pytest.raises(AccuracyError, match="wrote outside y"):
        kerncheck(kernel, tensors.normal((4, 9)), padded[:, :9], reference=same)


def test_a_read_past_the_end(kerncheck, tensors, device):
    def kernel(x):
        with np.errstate(invalid="ignore"):
            return x.sum() + beyond(device.xp, x, 50)[0]

    with pytest.raises(AccuracyError, match="past an input's end"):
        kerncheck(kernel, tensors.normal(50), reference=np.sum)


@pytest.mark.parametrize("make", ["drawn", "constant", "foreign", "large"])
def test_a_changed_input_is_caught_and_put_back(kerncheck, tensors, device, make):
    def kernel(x):
        y = affine(x)
        x[-1] = 0
        return y

    x = tensors.normal(9_000_000 if make == "large" else 100)
    x = {"constant": tensors.constant, "foreign": lambda x: x.copy()}.get(make, same)(x)
    before = device.to_host(x)
    with pytest.raises(AccuracyError, match="changed its input x"):
        kerncheck(kernel, x, reference=affine)
    assert np.array_equal(device.to_host(x), before)


def test_a_result_cached_by_address(kerncheck, tensors):
    results = {}
    with pytest.raises(AccuracyError, match="the result for earlier inputs: is it cached"):
        kerncheck(
            lambda x: results.setdefault(id(x), affine(x)), tensors.normal(9), reference=affine
        )


def test_weights_cached_from_the_first_call(kerncheck, tensors):
    folded = []

    def kernel(x, w):
        folded[:] = folded or [w.copy()]
        return x @ folded[0]

    x, w = tensors.normal((4, 8)), tensors.normal((8, 8))
    with pytest.raises(AccuracyError, match=r"new values were drawn into x, w.*tensors\.constant"):
        kerncheck(kernel, x, w, reference=np.matmul)
    kerncheck(kernel, x, tensors.constant(w), reference=np.matmul)


def test_values_kept_by_prepare(kerncheck, tensors):
    def prepare(x):
        kept = x.copy()
        return lambda: affine(kept)

    with pytest.raises(AccuracyError, match="cached"):
        kerncheck(Implementation(prepare=prepare), tensors.normal(9), reference=affine)


def test_work_done_on_the_first_call_only(kerncheck, tensors):
    calls = itertools.count()

    def kernel(x, y):
        if next(calls) == 0:
            y[...] = x

    with pytest.raises(AccuracyError, match="never written"):
        kerncheck(kernel, tensors.arange(9), tensors.empty(9), reference=same)


def test_scratch_that_must_start_as_zeros(kerncheck, tensors):
    def kernel(x, total):
        total += x
        return total.copy()

    with pytest.raises(AccuracyError, match="on checked call 2"):
        kerncheck(kernel, tensors.normal(9), tensors.scratch(9), reference=same)


@pytest.mark.parametrize("period", [3, 7, 20])
def test_a_race_that_shows_only_sometimes(kerncheck, tensors, period):
    calls = itertools.count(1)

    def kernel(x):
        y = affine(x)
        y[5] += next(calls) % period == 0
        return y

    with pytest.raises(AccuracyError, match="look for a data race"):
        kerncheck(kernel, tensors.normal(64), reference=affine)


@pytest.mark.kernbench(devices=["cuda"])
def test_a_real_race_between_blocks(kerncheck, tensors, device):
    source = 'extern "C" __global__ void add(const float* x, float* y) { *y += x[blockIdx.x]; }'
    add = device.xp.RawKernel(source, "add")

    def kernel(x, y):
        y.fill(0)
        add((x.size,), (1,), (x, y))

    with pytest.raises(AccuracyError, match="are wrong"):
        kerncheck(kernel, tensors.normal(512), tensors.empty(()), reference=np.sum)


def test_a_race_in_a_large_output(kerncheck, tensors, monkeypatch):
    monkeypatch.setattr("kernbench.accuracy.checker._LARGEST_ALTERNATED", 0)
    calls = itertools.count(1)
    with pytest.raises(AccuracyError, match="look for a data race"):
        kerncheck(lambda x: x + (next(calls) == 4), tensors.normal(64), reference=same)


@pytest.mark.kernbench(devices=["cpu"])
def test_an_array_inside_an_object_is_not_compared_with_itself(kerncheck, tensors):
    holder = SimpleNamespace(x=tensors.normal(9))
    with pytest.raises(AccuracyError, match=r"it changed its input h\.x"):
        kerncheck(lambda h: np.multiply(h.x, 2, h.x), holder, reference=lambda h: h.x)
