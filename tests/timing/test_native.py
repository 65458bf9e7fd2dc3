"""kb.native. The functions count their calls, so that nothing depends on how long they take."""

import ctypes

import numpy as np
import pytest

import kernbench as kb
from kernbench.accuracy.oracles import OracleCache
from kernbench.call.call import Call
from kernbench.config.settings import Settings
from kernbench.devices.cpu import HOST
from kernbench.engine import phases
from kernbench.engine.origin import Origin
from kernbench.tensors.factory import Tensors

numba = pytest.importorskip("numba")
C_SIGNATURE = "void(CPointer(float32), CPointer(int64), int32, float32)"


@numba.njit
def triple(x, tally, factor=3.0):
    tally[0] += 1
    tally[1] += x[0] >= 2
    for i in range(x.size):
        x[i] *= factor


@numba.cfunc(C_SIGNATURE)
def triple_in_c(x, tally, n, factor):
    tally[0] += 1
    tally[1] += x[0] >= 2
    for i in range(n):
        x[i] *= factor


def time_in_place(function, size, *extra):
    tensors = Tensors.on("cpu")
    x, tally = tensors.uniform(size, 1, 2), tensors.scratch(2, "int64")
    options = {"reference": lambda x, *_: 3 * x, "outputs": [x]}
    call = Call.parse(function, (x, tally, *extra), options, HOST)
    settings, origin = Settings(warmup=8, repeat=960), Origin("row", "", "")
    (outcome,) = phases.run(call, settings, OracleCache(call), origin, phases.time)
    calls, drifted = tally
    assert (outcome.measurement.timer, drifted) == ("native", 0)
    # One more call finds out whether the kernel follows its arguments to a copy.
    assert calls == outcome.checker.calls + 8 + 960 + (outcome.measurement.restoring != "singly")


@pytest.mark.parametrize("size", [8, 10_000])
def test_the_loop_makes_every_call_on_restored_inputs(size):
    time_in_place(kb.native(triple), size)
    time_in_place(kb.native(triple_in_c), size, size, 3.0)


@pytest.mark.parametrize(
    "signature",
    [
        "void(float*, int64_t*, int, float)",
        "void triple(float *restrict x, int64_t tally[], const int n, float factor);",
        C_SIGNATURE,
        numba.void(numba.types.voidptr, numba.types.voidptr, numba.int32, numba.float32),
        ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int, ctypes.c_float),
    ],
    ids=["C", "C prototype", "Numba text", "Numba", "ctypes"],
)
def test_signatures_for_a_bare_address(signature):
    x = np.ones(4, np.float32)
    kb.native(triple_in_c.address, signature)(x, np.zeros(2, np.int64), 3, 2.5)
    assert x.tolist() == [2.5, 2.5, 2.5, 1]


def test_an_error_inside_the_loop_comes_out():
    @numba.njit
    def fails_late(x, tally):
        tally[0] += 1
        if tally[0] > 2000:
            raise ValueError("worn out")
        return x[:]

    x, tally = np.ones(3), np.zeros(1, np.int64)
    with pytest.raises(ValueError, match="worn out"):
        kb.bench(kb.native(fails_late), x, tally, reference=None, warmup=0, repeat=3000)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kb.native(lambda: None), "not a function; pass a Python function"),
        (lambda: kb.native(triple_in_c.address), "types are not known"),
        (lambda: kb.native(triple_in_c.address, "void(flaot)"), "did you mean 'float'"),
        (lambda: kb.native(triple_in_c.address, "void(long double)"), "'long double'"),
        (lambda: kb.native(triple_in_c.address, "void(float complex)"), "'float complex'"),
        (lambda: kb.native(triple_in_c.address, "void(unsigned char)")(256), "fit C's uint8"),
        (lambda: kb.native(triple_in_c.address, "float*"), "cannot read the signature"),
        (lambda: kb.native(triple_in_c)(np.ones(1)), "takes 4 positional arguments"),
        (lambda: kb.native(triple_in_c)(np.ones(4)[::2], None, 1, 1), "pass a contiguous array"),
        (lambda: kb.native(triple_in_c)(None, None, 2**31, 1), "does not fit C's int32"),
        (lambda: kb.native(triple_in_c)(None, None, 1.5, 1), "argument 3 is int32 in C"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(kb.UsageError, match=message):
        make()
