"""Valid calls of every built-in kernel, at any size."""

from itertools import accumulate

import ml_dtypes
import numpy as np

import kernbench as kb

NAMES = [name for name in kb.kernels.__all__ if not name.startswith("resnet50")]
BINARY = ["vmul", "vadd", "vsub", "vaddrelu", "relu_grad"]
WITH_SCALAR = ["vscal", "vaddbias"]
UNARY = ["relu", "vrelu", "videntity", "vsquare", "vexp", "vsigmoid", "vtanh"]
ELEMENTWISE = BINARY + WITH_SCALAR + UNARY
HALVES = ["float16", "bfloat16"]
IN_HALVES = [name for name in NAMES if name not in ("matmul", "matmul_chain", "scale_chain", "mlp")]
"""Those whose CUDA code takes half precision."""
TUNED = {"cpu": "numba", "cuda": "cuda"}

# Sizes that reach each path of the tuned code: n, rows and variant, as make_call takes them.
VECTORS = [(37, 1, 0), (2051, 1, 1)]
LAYERS = [(1, 2, 3), (2, 2, 9), (3, 5, 4), (8, 1, 1), (16, 4, 35), (21, 3, 9), (45, 2, 3)]
SEQUENCES = [
    (1, 3, 0), (5, 6, 15), (32, 3, 1), (64, 6, 6), (96, 3, 10), (128, 3, 0), (128, 9, 15),
    (130, 5, 7),
]  # fmt: skip
CELLS = ["lstm_ctht", "lstm_c1h1", "gru_h1", "gru_ht_part1", "gru_ht_part2"]
SIZES = {
    "hsum": [*VECTORS, (100_003, 1, 0), (1_000_003, 1, 0), (5_000_005, 1, 0)],
    "hmax": [*VECTORS, (100_003, 1, 0), (1_000_003, 1, 0), (5_000_005, 1, 0)],
    "softmax": [
        (2, 70, 0), (8, 37, 0), (13, 3, 0), (100, 5, 0), (1000, 10, 0), (1001, 2, 0), (3000, 2, 0),
        (3001, 2, 0), (20_000, 1, 0), (20_001, 2, 0), (40_000, 2, 0), (40_001, 2, 0),
        (131_073, 2, 0), (270_000, 2, 0), (100_000, 1, 0), (530_000, 1, 0),
        (40, 14_000, 0), (4096, 128, 0),
    ],
    "seqpool": [
        (1, 1500, 0), (1, 50, 1), (3, 5000, 4), (8, 1, 2), (40, 30, 1), (41, 7, 5), (132, 6, 3),
        (300, 100, 2), (1000, 1000, 0), (1001, 300, 4), (104, 2051, 4), (1, 9000, 2),
        (8, 33_000, 0),
    ],
    "matmul": [
        (n, k, m - 1)
        for n, k in [(1, 1100), (7, 1), (8, 1000), (41, 5), (44, 20), (132, 7), (1000, 1000)]
        for m in (1, 2, 3, 4)
    ] + [(9, 11, 6), (2048, 1100, 0), (2052, 33, 6), (2100, 600, 15)],
    **dict.fromkeys(CELLS, (*VECTORS, (524_296, 1, 0), (524_296, 1, 1))),
    "gru": SEQUENCES,
    "lstm": SEQUENCES,
    "scale_chain": [(1, 1, 1), (37, 1, 20), (300, 1, 5)],
    "matmul_chain": LAYERS,
    "mlp": LAYERS,
}  # fmt: skip


def make_call(name, uniform, n, rows=3, variant=0, dtype="float32"):
    """Arguments and parameters. `uniform(shape, limit)` makes each array, of `dtype`.

    `n` is the innermost size, `rows` the other one, and the bits of `variant` set the options.
    """
    flags = [bool(variant >> bit & 1) for bit in range(4)]
    small = 1 / max(n, 1) ** 0.5
    match name:
        case _ if name in BINARY:
            return [uniform((n,), 20), uniform((n,), 20)], {}
        case _ if name in WITH_SCALAR:
            return [uniform((n,), 20)], {"a": 3.0}
        case "vexp" if dtype in HALVES:
            return [uniform((n,), 11)], {}  # Finite in float16.
        case "hsum" if dtype in HALVES:
            return [uniform((n,), 4)], {}  # Likewise.
        case _ if name in (*UNARY, "hsum", "hmax"):
            return [uniform((n,), 20)], {}
        case "lstm_ctht" | "lstm_c1h1":
            counts = [4, *[1] * (name == "lstm_ctht"), *[3] * flags[0]]
            return [uniform((count * n,), 2) for count in counts], {"use_peephole": flags[0]}
        case "gru_h1":
            return [uniform((3 * n,), 2)], {}
        case "gru_ht_part1" | "gru_ht_part2":
            return [uniform((3 * n,), 2), uniform((n,), 2)], {}
        case "softmax":
            return [uniform((rows, n), 8)], {}
        case "seqpool":
            offsets = (0, rows // 3, rows // 3, rows) if flags[0] else None
            pool_type = ("sum", "avg", "sqrt")[variant % 3]
            return [uniform((rows, n), 2)], {"pool_type": pool_type, "offsets": offsets}
        case "matmul":
            return [uniform((variant + 1, rows), 2), uniform((rows, n), 2)], {}
        case "gru":
            offsets = (0, *accumulate((3, 0, 5, 1, 5, 2)[s % 6] for s in range(rows)))
            x, weight = uniform((offsets[-1], 3 * n), 1), uniform((n, 3 * n), small)
            bias = uniform((3 * n,), 1) if flags[0] else None
            h0 = uniform((rows, n), 1) if flags[1] else None
            params = {"offsets": offsets, "is_reverse": flags[2], "origin_mode": flags[3]}
            return [x, weight, bias, h0], params
        case "lstm":
            offsets = (0, *accumulate((3, 0, 5, 1, 5, 2)[s % 6] for s in range(rows)))
            x, weight = uniform((offsets[-1], 4 * n), 1), uniform((n, 4 * n), small)
            bias = uniform((4 * n,), 1) if flags[0] else None
            h0, c0 = (uniform((rows, n), 1) if flag else None for flag in (flags[1], flags[3]))
            return [x, weight, bias, h0, c0], {"offsets": offsets, "is_reverse": flags[2]}
        case "scale_chain":
            return [uniform((n,), 2)], {"scale": 0.75, "bias": 3.0, "steps": variant}
        case "matmul_chain":
            return [uniform((rows, n), 2), uniform((n, n), 2 * small)], {"steps": variant}
        case "mlp":
            layers = [uniform((variant, n, n), 2 * small), uniform((variant, n), 1)]
            return [uniform((rows, n), 2), *layers], {}
    raise AssertionError(f"add a call of {name}")


def host_call(name, n, rows=3, variant=0, dtype=np.float32):
    rng = np.random.default_rng(n)

    def uniform(shape, limit):
        return rng.uniform(-limit, limit, shape).astype(dtype)

    return make_call(name, uniform, n, rows, variant, np.dtype(dtype).name)


def convert(function, arrays):
    return [None if array is None else function(array) for array in arrays]


def as_tuple(outputs):
    return outputs if isinstance(outputs, tuple) else (outputs,)


def as_into(buffers):
    return tuple(buffers) if len(buffers) > 1 else buffers[0]


def expected_outputs(name, args, params):
    """The reference's, computed in float64 and rounded to the arguments' type."""
    wide = convert(lambda array: array.astype(np.float64), args)
    with np.errstate(all="ignore"):
        outputs = as_tuple(getattr(kb.kernels, name).reference(*wide, **params))
        return [np.asarray(output).astype(args[0].dtype) for output in outputs]


def assert_outputs(device, outputs, expected):
    """Catches misplaced values, NaN and infinities. Rounding is test_accuracy's subject."""
    for output, wanted in zip(as_tuple(outputs), expected, strict=True):
        found = np.asarray(device.to_host(output))
        assert found.dtype == wanted.dtype
        # Two close results may round to neighbouring halves.
        step = float(ml_dtypes.finfo(found.dtype).eps) if found.itemsize == 2 else 0
        found, wanted = found.astype(np.float64), wanted.astype(np.float64)
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        np.testing.assert_allclose(found, wanted, rtol=step, atol=2e-5 * scale, strict=True)
