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
    "add_8": (np.add, [(8,), (8,)]),
    "add_4k": (np.add, [(4096,), (4096,)]),
    "add_200k": (np.add, [(200_000,), (200_000,)]),
    "exp_1k": (np.exp, [(1000,)]),
    "tanh_4k": (np.tanh, [(4096,)]),
    "sum_16k": (lambda x: x.sum(), [(16_384,)]),
    "max_100k": (lambda x: x.max(), [(100_000,)]),
    "column_sums": (lambda x: x.sum(0), [(100, 256)]),
    "matmul_16": (np.matmul, [(16, 16), (16, 16)]),
    "matmul_64": (np.matmul, [(64, 64), (64, 64)]),
    "softmax": (softmax, [(4, 256)]),
    "layer_norm": (layer_norm, [(4, 256)]),
}


def repeated(step, steps, one_in_ten=False):
    schedule = itertools.cycle(
        [range(STEPS)] * 9 + [range(steps)] if one_in_ten else [range(steps)]
    )

    def kernel(*arrays):
        for _ in next(schedule):
            result = step(*arrays)
        return result

    return kernel


def planted(name):
    path = Path(__file__).with_name("planted.json")
    plants = json.loads(path.read_text()) if path.exists() else {}
    return repeated(KERNELS[name][0], *plants.get(name, [STEPS]))


@pytest.mark.parametrize("name", KERNELS)
def test_ours(kernbench, tensors, name):
    step, shapes = KERNELS[name]
    kernbench(planted(name), *map(tensors.normal, shapes), reference=step)


@pytest.mark.parametrize("name", KERNELS)
def test_theirs(benchmark, tensors, device, name):
    kernel, arrays = planted(name), [tensors.normal(shape) for shape in KERNELS[name][1]]
    benchmark(lambda: (kernel(*arrays), device.synchronize()))
