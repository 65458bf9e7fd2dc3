"""Which implementation a call gets, and what it needs installed."""

import copy
import subprocess
import sys

import numpy as np
import pytest
from kernel_calls import (
    HALVES,
    IN_HALVES,
    NAMES,
    TUNED,
    assert_outputs,
    convert,
    host_call,
    make_call,
)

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


@pytest.mark.kernbench(devices=["cuda"])
@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("name", IN_HALVES)
def test_halves_are_tuned_on_a_gpu(device, name, dtype):
    args, params = host_call(name, 8, dtype=dtype)
    target = getattr(kb.kernels, name).target(device, *convert(device.xp.asarray, args), **params)
    assert target.name == "cuda"


def test_a_large_product_goes_to_blas(device):
    a = device.xp.ones((64, 64), "float32")
    assert kb.kernels.matmul.target(device, a, a).name == ARRAY_LIBRARY[device.kind]


def test_a_copy_of_a_kernel_takes_implementations_of_its_own():
    mine, x = copy.deepcopy(kb.kernels.vexp), np.zeros(2, np.float32)
    mine.implementation("mine", priority=3)(lambda x: x)
    assert (mine(x).sum(), kb.kernels.vexp(x).sum()) == (0, 2)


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


@pytest.mark.parametrize("dtype", HALVES)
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


@pytest.mark.kernbench(devices=["cuda"])
def test_large_calls_that_tuned_code_cannot_take_go_to_pytorch(device):
    pytest.importorskip("torch")
    x, softmax = device.xp.ones((1024, 2048), "float32"), kb.kernels.softmax
    wide = x.astype("float64")
    for given, expected in [(wide, "torch"), (x.T, "torch"), (x[::-1], "cupy"), (x.T[:9], "cupy")]:
        assert softmax.target(device, given).name == expected
        result = softmax(given)
        assert (type(result), result.dtype) == (type(x), given.dtype)
        assert (result == 1 / given.shape[1]).all()
    assert (kb.kernels.vadd(wide[1:], wide[1:], into=wide[:-1]) == 2).all()
    for dtype, expected in [("float32", "cupy"), *((half, "torch") for half in HALVES)]:
        a = x.astype(dtype)
        assert kb.kernels.matmul.target(device, a, a.T).name == expected
        assert (kb.kernels.matmul(a, a.T).astype("float32") == 2048).all()


@pytest.mark.kernbench(devices=["cuda"])
@pytest.mark.parametrize("framework", ["cupy", "torch"])
def test_a_large_product_of_halves_may_overwrite_its_input(tensors, device, framework):
    pytest.importorskip("torch")
    make = tensors.using(framework)
    a, b = (make.full((1024, 1024), value, dtype="float16") for value in (1, 2))
    assert kb.kernels.matmul.target(device, a, b, into=a).name == "cupy"
    assert (kb.kernels.matmul(a, b, into=a) == 2048).all()


@pytest.mark.parametrize(
    "offsets",
    [
        *(np.array([0, 3, 100], dtype) for dtype in ("int16", "uint32", "uint64")),
        tuple(np.array([0, 3, 100], "uint32")),
        np.array([100, 3, 0])[::-1],
    ],
)
def test_large_halves_are_pooled_by_any_kind_of_offsets(offsets):
    pooled = kb.kernels.seqpool(np.ones((100, 100), np.float16), offsets=offsets)
    assert pooled.tolist() == [[3] * 100, [97] * 100]


def test_large_half_tensors_may_overlap_the_output():
    torch = pytest.importorskip("torch")
    memory = (torch.arange(9001) % 7).half()
    x, expected = memory[:-1], 2 * memory[:-1]
    assert torch.equal(kb.kernels.vadd(x, x, into=memory[1:]), expected)


def test_jax_arrays_on_the_host_may_fill_a_numpy_array():
    jax = pytest.importorskip("jax")
    x = jax.device_put(np.ones(9000, np.float16), jax.devices("cpu")[0])
    assert (kb.kernels.vadd(x, x, into=np.zeros(9000, np.float16)) == 2).all()


@pytest.mark.parametrize("dtype", ["float16", "float64"])
@pytest.mark.parametrize("name", ["lstm_ctht", "lstm_c1h1"])
def test_a_first_output_may_overlap_an_input(device, name, dtype):
    args, params = host_call(name, 8, variant=1, dtype=dtype)
    inputs, kernel = convert(device.xp.asarray, args), getattr(kb.kernels, name)
    expected = convert(device.to_host, kernel(*inputs, **params))
    into = inputs[0][24:], device.xp.empty(8, dtype)
    assert_outputs(device, kernel(*inputs, **params, into=into), expected)


def test_a_numpy_scalar_does_not_widen_the_result(device):
    x = device.xp.ones(6, "float32")[::2]
    assert kb.kernels.vscal(x, a=np.float64(2)).dtype == "float32"
    assert kb.kernels.vscal(np.ones(3, np.longdouble), a=np.longdouble(2)).sum() == 6


@pytest.mark.parametrize("mode", ["no_grad", "inference_mode"])
def test_a_chain_runs_where_autograd_is_off(mode):
    torch = pytest.importorskip("torch")
    with getattr(torch, mode)():
        x = torch.ones(10_000, dtype=torch.float16)
        into = torch.empty_like(x), torch.empty_like(x)
        kb.kernels.scale_chain(x, scale=0.5, bias=1.0, steps=2, into=into)
    assert [output[0].item() for output in into] == [1.75, 0.25]


@pytest.mark.parametrize("params", [{"offsets": [0, [1], 3]}, {"pool_type": ["avg"]}])
def test_a_nested_parameter_is_refused(params):
    with pytest.raises(kb.UsageError, match=next(iter(params))):
        kb.kernels.seqpool(np.ones((3, 2), "float32"), **params)
