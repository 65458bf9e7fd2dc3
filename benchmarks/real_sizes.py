"""What a whole case costs at the sizes of real models, checks included. It needs a GPU.

python benchmarks/real_sizes.py torch | numpy | growth
"""

import sys
from statistics import median
from time import perf_counter

import numpy as np
import pytest
import torch
from torch.nn import functional

ROUNDS = 5


def causal_attention(q, k, v):
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def numpy_attention(q, k, v):
    scores = q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    scores = np.where(np.tri(q.shape[-2], dtype=bool), scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


def rms_norm(x, weight):
    return functional.rms_norm(x, weight.shape, weight, 1e-6)


def numpy_rms_norm(x, weight):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * weight


CASES = {
    "product": (torch.matmul, np.matmul, [(4096, 4096)] * 2),
    "attention": (causal_attention, numpy_attention, [(1, 32, 2048, 128)] * 3),
    "rms_norm": (rms_norm, numpy_rms_norm, [(8192, 4096), (4096,)]),
    "linear": (functional.linear, lambda x, w: x @ w.T, [(16, 14336), (4096, 14336)]),
}


def seconds(work, *args):
    torch.cuda.synchronize()
    start = perf_counter()
    work(*args)
    torch.cuda.synchronize()
    return perf_counter() - start


def usual_way(kernel, shapes):
    from triton.testing import do_bench

    arrays = [torch.randn(shape, device="cuda", dtype=torch.bfloat16) for shape in shapes]
    expected = kernel(*(array.double() for array in arrays))
    assert torch.allclose(kernel(*arrays).double(), expected, rtol=2e-2, atol=2e-2)
    do_bench(lambda: kernel(*arrays))


def whole_case(kernbench, tensors, kernel, reference, shapes, name, stress=None):
    arrays = [tensors.using("torch").normal(shape, dtype="bfloat16") for shape in shapes]
    kernbench(kernel, *arrays, reference=reference, name=name, stress=stress)


@pytest.mark.parametrize("case", CASES)
def test_torch(kernbench, tensors, case):
    kernel, _, shapes = CASES[case]
    rounds = [
        (
            seconds(whole_case, kernbench, tensors, kernel, kernel, shapes, str(i)),
            seconds(whole_case, kernbench, tensors, kernel, kernel, shapes, f"plain-{i}", False),
            seconds(usual_way, kernel, shapes),
        )
        for i in range(1 + ROUNDS)
    ]
    ours, plain, usual = (median(times) for times in zip(*rounds[1:], strict=True))
    print(
        f"\n{case}: {ours:.2f} s (at first {rounds[0][0]:.2f} s), with stress=False {plain:.2f} s, "
        f"the usual way {usual:.2f} s"
    )


@pytest.mark.parametrize("case", CASES)
def test_numpy(kernbench, tensors, case):
    kernel, reference, shapes = CASES[case]
    whole_case(kernbench, tensors, torch.matmul, np.matmul, [(64, 64)] * 2, "start-up")
    took = seconds(whole_case, kernbench, tensors, kernel, reference, shapes, None, False)
    print(f"\n{case}: {took:.1f} s")


@pytest.mark.parametrize("gigabytes", [0.06, 0.6, 6])
def test_growth(kerncheck, tensors, gigabytes):
    def check():
        x = tensors.using("torch").normal(int(gigabytes * 1e9 / 4))
        kerncheck(functional.gelu, x, reference=functional.gelu, stress=False)

    torch.cuda.empty_cache()
    peaks, reset = [], torch.cuda.reset_peak_memory_stats
    reset()
    # kernbench resets the peak when it measures the kernel's own memory.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            torch.cuda,
            "reset_peak_memory_stats",
            lambda *a: (peaks.append(torch.cuda.max_memory_allocated()), reset(*a)),
        )
        took = seconds(check)
    peak = max([*peaks, torch.cuda.max_memory_allocated()])
    print(f"\nGELU of {gigabytes} GB: {took:.2f} s, {peak / 1e9:.1f} GB of device memory")


if __name__ == "__main__":
    options = ["-qs", "--kernbench-device=cuda", "--benchmark-quiet", *sys.argv[2:]]
    sys.exit(pytest.main([__file__, "-k", f"test_{sys.argv[1]}", *options]))
