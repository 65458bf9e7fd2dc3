"""Which implementation a call gets, and what it needs installed."""

import subprocess
import sys

import numpy as np
import pytest
from kernel_calls import NAMES, TUNED, convert, host_call

import kernbench as kb

ARRAY_LIBRARY = {"cpu": "numpy", "cuda": "cupy"}


@pytest.mark.parametrize("name", NAMES)
def test_float32_is_tuned_and_float64_goes_to_the_array_library(tuned, device, name):
    tuned(name)
    for dtype, expected in [(np.float32, TUNED), (np.float64, ARRAY_LIBRARY)]:
        args, params = host_call(name, 8, dtype=dtype)
        target = getattr(kb.kernels, name).target(
            device, *convert(device.xp.asarray, args), **params
        )
        assert target.name == expected[device.kind]


def test_a_large_product_goes_to_blas(device):
    a = device.xp.ones((64, 64), "float32")
    assert kb.kernels.matmul.target(device, a, a).name == ARRAY_LIBRARY[device.kind]


def test_torch_tensors_go_in_and_come_out():
    torch = pytest.importorskip("torch")
    assert torch.equal(kb.kernels.vsquare(torch.arange(3.0)), torch.tensor([0.0, 1.0, 4.0]))


def test_the_catalogue_works_without_numba_and_imports_no_gpu_library():
    program = """
import sys
sys.modules["numba"] = None
import numpy as np, kernbench as kb
x = np.zeros(2, np.float32)
softmax = kb.kernels.softmax
print(softmax.target("cpu", x).name, softmax(x), {"cupy", "torch"} & {*sys.modules})
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.strip() == "numpy [0.5 0.5] set()"
