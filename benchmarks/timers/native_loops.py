"""`kb.native` beside a C loop around the same function, on the same buffers, in turns."""

import ctypes
import subprocess
import sys
from pathlib import Path
from statistics import median

import numba
import numpy as np
import pytest

import kernbench as kb

sys.path.insert(0, str(Path(__file__).parent))
from workloads import report

SOURCE = """
#include <time.h>
typedef void kernel(const float *, float *, long);
void empty(const float *x, float *y, long n) {}
void scale(const float *restrict x, float *restrict y, long n) {
    for (long i = 0; i < n; i++) y[i] = 2 * x[i];
}
double loop(kernel *f, const float *x, float *y, long n, long calls) {
    struct timespec a, b;
    clock_gettime(CLOCK_MONOTONIC, &a);
    for (long i = 0; i < calls; i++) f(x, y, n);
    clock_gettime(CLOCK_MONOTONIC, &b);
    return (b.tv_sec - a.tv_sec + 1e-9 * (b.tv_nsec - a.tv_nsec)) / calls;
}
"""
TURNS = 31


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("native") / "loops.so"
    command = ["cc", "-O3", "-march=native", "-shared", "-fPIC", "-xc", "-", "-o", path]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    loaded = ctypes.CDLL(str(path))
    loaded.loop.restype = ctypes.c_double
    loaded.loop.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_long] * 2
    return loaded


@pytest.mark.parametrize("n", [0, 8, 1000, 100_000])
def test_c(kernbench, tensors, library, n):
    function = library.scale if n else library.empty
    x, y, name = tensors.normal(n), tensors.empty(n), f"C scale {n}" if n else "C empty"
    native = kb.native(function, signature="void(float*, float*, long)")
    for turn in range(TURNS):
        seconds = kernbench(native, x, y, n, reference=lambda x, _: 2 * x, name=str(turn)).time
        report("kb.native", name, seconds)
        args = function, x.ctypes.data, y.ctypes.data, n, int(np.ceil(1e-4 / seconds))
        report("C loop", name, median(library.loop(*args) for _ in range(400)))


def test_numba_empty(kernbench):
    native = kb.native(numba.njit(lambda: None))
    for turn in range(TURNS):
        report("kb.native", "Numba empty", kernbench(native, reference=None, name=str(turn)).time)
