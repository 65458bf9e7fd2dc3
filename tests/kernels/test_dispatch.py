"""Which implementation a call gets, and what it needs installed."""

import subprocess
import sys

import numpy as np
import pytest
from kernel_calls import NAMES, TUNED, convert, host_call, make_call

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


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    ("name", "n", "expected"),
    [
        ("softmax", 8, "numpy"),
        ("softmax", 4000, "torch"),
        ("vadd", 9000, "torch"),
        ("videntity", 9000, "numpy"),
        ("matmul", 9000, "numpy"),
    ],
)
def test_large_halves_on_the_cpu_go_to_pytorch(name, n, expected, dtype):
    pytest.importorskip("torch")
    kernel, make = getattr(kb.kernels, name), kb.Tensors.on("cpu")
    args, _ = make_call(name, lambda shape, _: make.uniform(shape, dtype=dtype), n)
    assert kernel.target("cpu", *args).name == expected
    assert next(iter(kernel.implementations("cpu", *args))) == expected
    result = kernel(*args)
    assert (type(result), result.dtype) == (np.ndarray, args[0].dtype)
    into = np.zeros_like(result)
    assert kernel(*args, into=into) is into
    np.testing.assert_array_equal(into, result)


def test_large_halves_may_be_read_only_reversed_or_overlap_the_output():
    memory = np.arange(9001, dtype=np.float16) % 7
    x, expected = memory[:-1], 2 * memory[:-1]
    frozen = np.frombuffer(x.tobytes(), np.float16)
    np.testing.assert_array_equal(kb.kernels.vadd(frozen, frozen), expected)
    np.testing.assert_array_equal(kb.kernels.vadd(x[::-1], x[::-1]), expected[::-1])
    np.testing.assert_array_equal(kb.kernels.vadd(x, x, into=memory[1:]), expected)
