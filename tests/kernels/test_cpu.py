"""What only the Numba code does: SIMD, threads, and writing past the cache."""

import platform
import re

import numpy as np
import pytest
from kernel_calls import as_tuple, assert_outputs, expected_outputs, host_call

import kernbench as kb

numba = pytest.importorskip("numba")
pytestmark = pytest.mark.kernbench(devices=["cpu"])


@pytest.fixture
def use_threads():
    if numba.config.NUMBA_NUM_THREADS < 2:
        pytest.skip("needs two cores")
    before = numba.get_num_threads()
    yield numba.set_num_threads
    numba.set_num_threads(before)


@pytest.mark.parametrize(
    ("name", "n", "rows", "variant"),
    [
        ("vadd", 1_100_003, 1, 0),
        ("hsum", 1_100_003, 1, 0),
        ("hmax", 1_100_003, 1, 0),
        ("lstm_ctht", 300_007, 1, 1),
        ("gru_ht_part2", 400_009, 1, 0),
        ("softmax", 1001, 1101, 0),
        ("softmax", 5, 300_007, 0),
        ("seqpool", 1001, 1101, 2),
        ("seqpool", 1001, 1101, 1),
        ("seqpool", 1001, 2103, 2),
        ("seqpool", 1001, 3203, 1),
        ("matmul", 1001, 1101, 2),
        ("gru", 128, 150, 15),
        ("lstm", 128, 150, 15),
        ("scale_chain", 100_003, 1, 15),
    ],
)
def test_threads_do_not_change_the_result(tuned, device, use_threads, name, n, rows, variant):
    args, params = host_call(name, n, rows, variant)
    use_threads(1)
    alone = tuned(name)(*args, **params)
    use_threads(2)
    together = tuned(name)(*args, **params)
    assert_outputs(device, together, expected_outputs(name, args, params))
    np.testing.assert_equal(as_tuple(together), as_tuple(alone))


@pytest.mark.parametrize("misalignment", [0, 1, 15])
def test_outputs_larger_than_the_cache(misalignment):
    (x, y), _ = host_call("vsub", 4_200_005)
    memory = np.zeros(len(x) + 16, np.float32)
    kb.kernels.vsub(x, y, into=memory[misalignment : misalignment + len(x)])
    assert np.array_equal(memory, np.pad(x - y, (misalignment, 16 - misalignment)))


@pytest.mark.parametrize("n", [1 << 18, 300_007, 1_100_003])
def test_a_large_reduction_reads_every_part(tuned, n):
    rng = np.random.default_rng(0)
    x = rng.integers(-8, 8, n).astype(np.float32)
    assert tuned("hsum")(x) == x.sum(dtype=np.float64)
    for place in [0, n - 1, *rng.integers(n, size=100)]:
        for value in (9, np.nan):
            x[place] = value
            np.testing.assert_equal(tuned("hmax")(x), value)
        x[place] = 0


@pytest.mark.parametrize(
    "shape", [(3, 100_003), (4, 70_001), (301, 1001), (1022, 257), (1023, 272)]
)
def test_a_large_pooling_adds_every_row_once(tuned, shape):
    x = np.random.default_rng(0).integers(-8, 8, shape).astype(np.float32)
    into = np.full(shape[1], np.nan, np.float32)
    assert np.array_equal(tuned("seqpool")(x, into=into), x.sum(0))


@pytest.mark.parametrize("rows", [1, 3, 5])
@pytest.mark.parametrize("width", [0, 512, 1024, 1536, 4096])
def test_a_product_whose_rows_share_cache_sets(tuned, rows, width):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-8, 8, shape).astype(np.float32) for shape in [(rows, 75), (75, width)])
    into = np.full((rows, width), np.nan, np.float32)
    assert np.array_equal(tuned("matmul")(a, b, into=into), a @ b)


@pytest.mark.parametrize("name", ["vsquare", "gru"])
@pytest.mark.parametrize("order", "<>")
def test_an_explicit_byte_order(tuned, name, order):
    args, params = host_call(name, 8, variant=3)
    ordered = [array.astype(array.dtype.newbyteorder(order)) for array in args]
    (expected,) = expected_outputs(name, args, params)
    np.testing.assert_allclose(tuned(name)(*ordered, **params), expected, atol=1e-6)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 assembly")
def test_the_activations_compile_to_packed_instructions():
    from kernbench.kernels.support.cpu import functions, lanes

    @numba.njit("void(CPointer(float32))")
    def activations(x):
        value = lanes.load(x, 0, lanes.LANES, 0.0)
        lanes.store(x, 0, lanes.LANES, functions.tanh(functions.sigmoid(functions.exp(value))))

    assembly = activations.inspect_asm(activations.signatures[0])
    assert re.search(r"divps", assembly)
    assert not re.search(r"(mul|div)s[sd]\b|\bexpf?\b", assembly)
