"""Stores outside of the arrays that a kernel's wrapper allocates, and reads outside of integers."""

import ctypes

import numpy as np
import pytest
from formulas import double
from numpy import zeros_like

on_cpu = pytest.mark.kernbench(devices=["cpu"])
on_gpu = pytest.mark.kernbench(devices=["cuda"])
SIDES = {"past the end": 0, "before the start": -1}


def store_beside(address, nbytes, side, is_guarded):
    """Only where a guard lies, since anywhere else it would damage this process."""
    if is_guarded:
        ctypes.memset(address + (nbytes if side == "past the end" else -4), 0, 4)


@on_cpu
@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize(
    "allocate",
    [lambda x: np.empty_like(x), lambda x: np.full(x.shape, 1, "f4"), lambda x: zeros_like(x)],
)
def test_in_numpy(refused, tensors, allocate, side):
    def kernel(x):
        y = np.multiply(x, 2, allocate(x))
        store_beside(y.ctypes.data, y.nbytes, side, not y.flags.owndata)
        return y

    words = rf"4 byte\(s\) {side} of a float32 array of shape \(8, 16\) that it allocated"
    real = np.empty_like
    refused(kernel, tensors.normal((8, 16)), reference=double, saying=words)
    assert np.empty_like is real


@on_cpu
@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("way", ["empty_like", "new_zeros", "clone", "operator", "backward"])
def test_in_pytorch(refused, torch, t, way, side):
    makers = {"new_zeros": lambda x: x.new_zeros(x.shape), "clone": torch.clone}

    def kernel(x: torch.Tensor) -> torch.Tensor:
        y = torch.mul(x, 2, out=makers.get(way, torch.empty_like)(x))
        store_beside(y.data_ptr(), y.nbytes, side, not y.untyped_storage().resizable())
        return y

    class Double(torch.autograd.Function):
        forward = staticmethod(lambda _, x: 2 * x)
        backward = staticmethod(lambda _, dy: kernel(dy))

    options = {"passes": "backward"} if way == "backward" else {}
    operator = torch.library.custom_op("guards::double", kernel, mutates_args=())
    chosen = {"operator": operator, "backward": Double.apply}.get(way, kernel)
    refused(chosen, t.normal(128), reference=double, saying=side, **options)


def test_a_guarded_tensor_is_like_any_other(kerncheck, torch, t):
    def kernel(x):
        y, grown = torch.empty_like(x), torch.zeros(3, device=x.device)
        assert (y.stride(), y.storage_offset(), y.data_ptr() % 64) == (x.stride(), 0, 0)
        return torch.mul(x, 2, out=y) + grown.resize_(9).zero_()[:, None]

    kerncheck(kernel, t.normal((16, 9)).T, reference=double)


def test_compiled_code_is_what_runs_in_every_call(kerncheck, torch, t):
    graphs, calls = [], {"all": 0, "compiled": 0}

    def backend(graph, _):
        graphs.append(graph)
        return lambda *given: calls.update(compiled=calls["compiled"] + 1) or graph(*given)

    compiled = torch.compile(lambda x: torch.empty_like(x).copy_(2 * x), backend=backend)

    def kernel(x):
        calls["all"] += 1
        return compiled(x)

    kerncheck(kernel, t.normal(50), reference=double)
    # An older PyTorch cannot run compiled code under a mode, so its one guarded call is eager.
    eager = not hasattr(torch.utils._python_dispatch.TorchDispatchMode, "ignore_compile_internals")
    assert (len(graphs), calls["compiled"]) == (1, calls["all"] - eager)


@on_gpu
@pytest.mark.parametrize("side", SIDES)
def test_in_cupy(refused, tensors, device, side):
    source = """extern "C" __global__ void twice(const float* x, float* y, int stray) {
        y[threadIdx.x] = 2 * x[threadIdx.x];
        if (stray) y[stray] = 0;
    }"""
    twice = device.xp.RawKernel(source, "twice")

    def kernel(x):
        y = device.xp.empty_like(x)
        stray = (SIDES[side] or 128) * (y.data.ptr != y.data.mem.ptr)
        twice((1,), (128,), (x, y, np.int32(stray)))
        return y

    refused(kernel, tensors.normal(128), reference=double, saying=side)


@on_cpu
@pytest.mark.parametrize(("dtype", "telling"), [("uint8", 255), ("int32", -1), ("int8", 127)])
def test_a_read_past_integers_meets_values_that_show(refused, tensors, dtype, telling):
    def kernel(codes):
        stray = np.lib.stride_tricks.as_strided(codes, (len(codes) + 1,))[-1]
        return codes + (stray == telling)

    refused(kernel, tensors.integers(40, 0, 100, dtype), reference=np.copy)
