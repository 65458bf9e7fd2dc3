"""Valid calls of every built-in kernel, at any size."""

from itertools import accumulate

import numpy as np

import kernbench as kb

NAMES = [name for name in kb.kernels.__all__ if not name.startswith("resnet50")]
BINARY = ["vmul", "vadd", "vsub", "vaddrelu", "relu_grad"]
WITH_SCALAR = ["vscal", "vaddbias"]
UNARY = ["relu", "vrelu", "videntity", "vsquare", "vexp", "vsigmoid", "vtanh"]
ELEMENTWISE = BINARY + WITH_SCALAR + UNARY
TUNED = {"cpu": "numba", "cuda": "cuda"}


def make_call(name, uniform, n, rows=3, variant=0):
    """Arguments and parameters. `uniform(shape, limit)` makes each array.

    `n` is the innermost size, `rows` the other one, and the bits of `variant` set the options.
    """
    flags = [bool(variant >> bit & 1) for bit in range(4)]
    small = 1 / max(n, 1) ** 0.5
    match name:
        case _ if name in BINARY:
            return [uniform((n,), 20), uniform((n,), 20)], {}
        case _ if name in WITH_SCALAR:
            return [uniform((n,), 20)], {"a": 3.0}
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

    return make_call(name, uniform, n, rows, variant)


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
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        found = np.asarray(device.to_host(output))
        np.testing.assert_allclose(found, wanted, rtol=0, atol=2e-5 * scale, strict=True)
