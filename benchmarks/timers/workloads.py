"""The kernels that every timer is given. Each builder returns kernel, arguments and reference."""

import json
import os

import numpy as np

SPIN = r"""
extern "C" __global__ void spin(const float* x, float* y, unsigned long long nanoseconds) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < nanoseconds);
    y[threadIdx.x] = 2 * x[threadIdx.x];
}
"""


def doubled(x):
    return 2 * x


def scale(size):
    def build(tensors):
        arrays = tensors.normal(size), tensors.empty(size)
        return lambda x, y: np.multiply(x, 2, y), arrays, doubled

    return build


def matmul(n):
    def build(tensors):
        arrays = tensors.normal((n, n)), tensors.normal((n, n)), tensors.empty((n, n))
        return lambda a, b, c: np.matmul(a, b, out=c), arrays, np.matmul

    return build


def softmax(shape):
    def formula(x):
        e = np.exp(x - x.max(-1, keepdims=True))
        return e / e.sum(-1, keepdims=True)

    return lambda tensors: (formula, (tensors.normal(shape),), formula)


def spin(microseconds, *, side_stream=False, synchronise=False, compile_late=False):
    def build(tensors):
        import cupy

        # A source that no cache has seen is compiled by the first call.
        source = SPIN + (f"// {os.urandom(8).hex()}" if compile_late else "")
        kernel, side = cupy.RawKernel(source, "spin"), cupy.cuda.Stream(non_blocking=True)
        nanoseconds = np.uint64(1000 * microseconds)

        def launch(x, y):
            kernel((1,), (128,), (x, y, nanoseconds), stream=side if side_stream else None)
            if synchronise:
                cupy.cuda.get_current_stream().synchronize()

        return launch, (tensors.normal(128), tensors.empty(128)), doubled

    return build


WORKLOADS = {
    "cuda": {
        "scale 128": scale(128),
        "scale 128K": scale(1 << 17),
        "scale 1M": scale(1 << 20),
        "matmul 1024": matmul(1024),
        "scale 32M": scale(1 << 25),
        "spin 0": spin(0),
        "spin 10": spin(10),
        "spin 100": spin(100),
        "spin 900": spin(900),
        "spin 10000": spin(10_000),
        "side stream 100": spin(100, side_stream=True),
        "synchronises 100": spin(100, synchronise=True),
        "compiles 100": spin(100, compile_late=True),
    },
    "cpu": {
        "scale 128": scale(128),
        "scale 128K": scale(1 << 17),
        "matmul 128": matmul(128),
        "softmax 128K": softmax((128, 1024)),
    },
}


def requested():
    """The device and the workloads that the driver asks this process for."""
    device, names = json.loads(os.environ["TIMERS_REQUEST"])
    return device, {name: WORKLOADS[device][name] for name in names}


def report(timer, workload, seconds, spent=None):
    print("\nREADING", json.dumps([timer, workload, seconds, spent]), flush=True)
