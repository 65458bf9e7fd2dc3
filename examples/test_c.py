"""A C function through ctypes. Arrays arrive as pointers, numbers by value."""

import ctypes
import shutil
import subprocess

import pytest

import kernbench as kb

pytest.importorskip("numba")  # kb.native compiles its loop with Numba

SOURCE = """
void scale(const float *restrict x, float *restrict y, int n) {
    for (int i = 0; i < n; i++) y[i] = 2 * x[i] + 3;
}
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if shutil.which("cc") is None:
        pytest.skip("needs a C compiler")
    path = tmp_path_factory.mktemp("c") / "scale.so"
    command = ["cc", "-O3", "-shared", "-fPIC", "-xc", "-", "-o", path]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    return ctypes.CDLL(str(path))


@pytest.mark.kernbench(devices=["cpu"])
def test_scale(kernbench, tensors, library):
    scale = kb.native(library.scale, signature="void(const float*, float*, int)")
    x, y = tensors.normal(1000), tensors.empty(1000)
    kernbench(scale, x, y, x.size, reference=lambda x, n: 2 * x + 3)
