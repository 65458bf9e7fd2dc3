"""Twelve kernels, each of which can be made slower by a known amount of real work.

A kernel repeats a small step 20 times, so one more step is 5% more work. planted.json, beside this
file, says how many steps each kernel makes, and whether only one call in ten makes the extra ones.
"""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest

STEPS = 20


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def layer_norm(x):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)


# From the interpreter's overhead, through L1 and L2, to streaming from the last-level cache.
KERNELS = {
    "add_small": (np.add, [(8,), (8,)]),
    "add_medium": (np.add, [(4096,), (4096,)]),
    "add_large": (np.add, [(200_000,), (200_000,)]),
    "exp": (np.exp, [(1000,)]),
    "tanh": (np.tanh, [(4096,)]),
    "sum": (lambda x: x.sum(), [(16_384,)]),
    "max": (lambda x: x.max(), [(100_000,)]),
    "column_sums": (lambda x: x.sum(0), [(100, 256)]),
    "matmul_small": (np.matmul, [(16, 16), (16, 16)]),
    "matmul_large": (np.matmul, [(64, 64), (64, 64)]),
    "softmax": (softmax, [(4, 256)]),
    "layer_norm": (layer_norm, [(4, 256)]),
}


# On a GPU the sizes above are all one microsecond of launch; these give each step real work.
GPU_SHAPES = {
    "add_small": [(1 << 20,)] * 2,
    "add_medium": [(1 << 21,)] * 2,
    "add_large": [(1 << 23,)] * 2,
    "exp": [(1 << 21,)],
    "tanh": [(1 << 21,)],
    "sum": [(1 << 23,)],
    "max": [(1 << 23,)],
    "column_sums": [(2048, 1024)],
    "matmul_small": [(512, 512)] * 2,
    "matmul_large": [(1024, 1024)] * 2,
    "softmax": [(512, 4096)],
    "layer_norm": [(512, 4096)],
}


def arguments(name, tensors, device):
    return list(map(tensors.normal, KERNELS[name][1] if device.kind == "cpu" else GPU_SHAPES[name]))


def repeated(step, steps, one_in_ten=False):
    schedule = itertools.cycle(
        [range(STEPS)] * 9 + [range(steps)] if one_in_ten else [range(steps)]
    )

    def kernel(*arrays):
        for _ in next(schedule):
            result = step(*arrays)
        return result

    return kernel


def plants():
    path = Path(__file__).with_name("planted.json")
    return json.loads(path.read_text()) if path.exists() else {}


def planted(name):
    return repeated(KERNELS[name][0], *plants().get(name, [STEPS]))


@pytest.mark.parametrize("name", KERNELS)
def test_ours(kernbench, tensors, device, name):
    # Checking the GPU's large arrays would only lengthen each trial.
    reference = KERNELS[name][0] if device.kind == "cpu" else None
    kernbench(planted(name), *arguments(name, tensors, device), reference=reference)


@pytest.mark.parametrize("name", KERNELS)
def test_theirs(benchmark, tensors, device, name):
    kernel, arrays = planted(name), arguments(name, tensors, device)
    benchmark(lambda: (kernel(*arrays), device.synchronize()))


def test_locality(kernbench, tensors):
    """With the plant it makes the very same instructions, in an order that suits no cache."""
    order = np.arange(1 << 18)
    order = order.reshape(512, 512).T.ravel() if "locality" in plants() else order
    kernbench(np.take, tensors.normal(len(order)), tensors.constant(order), reference=np.take)
