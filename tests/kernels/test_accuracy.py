"""Every implementation under the automatic tolerance, at sizes that reach each of its paths."""

import numpy as np
import pytest
from kernel_calls import BINARY, ELEMENTWISE, NAMES, WITH_SCALAR, make_call

import kernbench as kb

# n, rows and variant, as make_call takes them.
VECTORS = [(37, 1, 0), (2051, 1, 1)]
LAYERS = [(1, 2, 3), (2, 2, 9), (3, 5, 4), (8, 1, 1), (16, 4, 35), (21, 3, 9), (45, 2, 3)]
SEQUENCES = [
    (1, 3, 0), (5, 6, 15), (32, 3, 1), (64, 6, 6), (96, 3, 10), (128, 3, 0), (128, 9, 15),
    (130, 5, 7),
]  # fmt: skip
SIZES = {
    "hsum": [*VECTORS, (100_003, 1, 0)],
    "hmax": [*VECTORS, (100_003, 1, 0)],
    "softmax": [
        (2, 70, 0), (8, 37, 0), (13, 3, 0), (100, 5, 0), (1000, 10, 0), (1001, 2, 0), (3000, 2, 0),
        (3001, 2, 0), (20_000, 1, 0), (20_001, 2, 0), (40_000, 2, 0), (40_001, 2, 0),
    ],
    "seqpool": [
        (1, 1500, 0), (1, 50, 1), (3, 5000, 4), (8, 1, 2), (40, 30, 1), (41, 7, 5), (132, 6, 3),
        (300, 100, 2), (1000, 1000, 0), (1001, 300, 4),
    ],
    "matmul": [
        (n, k, m - 1)
        for n, k in [(1, 1100), (7, 1), (8, 1000), (41, 5), (44, 20), (132, 7), (1000, 1000)]
        for m in (1, 2, 3, 4)
    ] + [(9, 11, 6)],
    "gru": SEQUENCES,
    "lstm": SEQUENCES,
    "scale_chain": [(1, 1, 1), (37, 1, 20), (300, 1, 5)],
    "matmul_chain": LAYERS,
    "mlp": LAYERS,
}  # fmt: skip


def drawing(tensors, dtype="float32"):
    return lambda shape, limit: tensors.uniform(shape, -limit, limit, dtype=dtype)


@pytest.mark.parametrize(
    ("name", "n", "rows", "variant"),
    [(name, *size) for name in NAMES for size in SIZES.get(name, VECTORS)],
)
def test_every_implementation(kerncheck, tensors, name, n, rows, variant):
    args, params = make_call(name, drawing(tensors), n, rows, variant)
    kerncheck(getattr(kb.kernels, name), *args, kwargs=params)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "n", "rows", "variant"),
    [(name, *size) for name in NAMES for size in SIZES.get(name, VECTORS)[1::3]],
)
def test_every_implementation_under_stress(kerncheck, tensors, name, n, rows, variant):
    def unbounded(shape, limit):
        return tensors.normal(shape, std=min(1, limit / 2))

    args, params = make_call(name, unbounded, n, max(rows, 4), variant)
    kerncheck(getattr(kb.kernels, name), *args, kwargs=params, stress=True)


@pytest.mark.parametrize("name", ["gru", "lstm"])
@pytest.mark.parametrize(("n", "rows", "variant"), SEQUENCES[1:])
def test_sequences_in_float16(kerncheck, tensors, name, n, rows, variant):
    args, params = make_call(name, drawing(tensors, "float16"), n, rows, variant)
    kerncheck(getattr(kb.kernels, name), *args, kwargs=params)


@pytest.mark.kernbench(devices=["cpu"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    ("name", "n", "rows", "variant"),
    [
        *(("hsum", 1000, 1, 0), ("softmax", 1000, 9, 0), ("matmul", 40, 300, 3)),
        *(("seqpool", 40, 300, 0), ("seqpool", 40, 300, 1)),
        *(("matmul_chain", 32, 6, 3), ("mlp", 32, 6, 3)),
    ],
)
def test_libraries_sum_halves_in_float32(kerncheck, tensors, name, n, rows, variant, dtype):
    args, params = make_call(name, drawing(tensors, dtype), n, rows, variant)
    kerncheck(getattr(kb.kernels, name), *args, kwargs=params)


@pytest.mark.parametrize("name", [*BINARY, *WITH_SCALAR, "vsigmoid", "softmax", "gru_ht_part2"])
@pytest.mark.parametrize("n", [5, 1003])
def test_in_place(kerncheck, tensors, name, n):
    args, params = make_call(name, drawing(tensors), n)
    kerncheck(getattr(kb.kernels, name), *args, kwargs={**params, "into": args[-1]})


@pytest.mark.parametrize("name", ["seqpool", "gru", "lstm"])
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_offsets_in_an_array(kerncheck, tensors, name, dtype):
    args, params = make_call(name, drawing(tensors), 32, 6, 1)
    params["offsets"] = tensors.from_numpy(np.array(params["offsets"]), dtype=dtype)
    kerncheck(getattr(kb.kernels, name), *args, kwargs=params)


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise_kernels_take_any_rank(kerncheck, tensors, name):
    args, params = make_call(name, lambda _, limit: tensors.uniform((3, 5, 7), -limit, limit), 0)
    kerncheck(getattr(kb.kernels, name), *args, kwargs=params)
