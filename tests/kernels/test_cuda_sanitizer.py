"""The CUDA code under compute-sanitizer, which runs this file as a script."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from kernel_calls import HALVES, IN_HALVES, NAMES, SIZES, VECTORS, convert, host_call

import kernbench as kb


@pytest.mark.slow
@pytest.mark.kernbench(devices=["cuda"])
@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "initcheck", "synccheck"])
def test_it_finds_nothing(device, tool):
    if shutil.which("compute-sanitizer") is None:
        pytest.skip("needs compute-sanitizer")
    done = subprocess.run(
        ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1", sys.executable, __file__],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "launched all" in done.stdout) == (0, True), done.stdout + done.stderr


def launch_all():
    import cupy

    def misaligned(array):
        return cupy.asarray(np.pad(array.ravel(), (1, 0)))[1:].reshape(array.shape)

    cupy.cuda.set_allocator(None)  # A pool would hide where an array ends.
    for name in NAMES:
        for dtype in ["float32", *(HALVES if name in IN_HALVES else ())]:
            for size in SIZES.get(name, VECTORS):
                args, params = host_call(name, *size, dtype=dtype)
                for place in (cupy.asarray, misaligned):
                    getattr(kb.kernels, name)(*convert(place, args), **params)
    cupy.cuda.Device().synchronize()
    print("launched all")


if __name__ == "__main__":
    launch_all()
