"""CUDA C through CuPy's RawKernel, raced against CuPy's own operators."""

import numpy as np
import pytest

SOURCE = r"""
extern "C" __global__ void scale(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = 2 * x[i] + 3;
}
"""


@pytest.mark.kernbench(devices=["cuda"])
@pytest.mark.parametrize("cache", ["warm", "cold"])
def test_scale(kernbench, tensors, device, cache):
    cupy = device.xp
    kernel = cupy.RawKernel(SOURCE, "scale")

    def raw(x, y):
        kernel((-(-x.size // 256),), (256,), (x, y, np.int32(x.size)))

    def operators(x, y):
        cupy.add(2 * x, 3, out=y)

    x, y = tensors.normal(1_000_000), tensors.empty(1_000_000)
    race = {"raw": raw, "operators": operators}
    kernbench(race, x, y, reference=lambda x: 2 * x + 3, cache=cache)
