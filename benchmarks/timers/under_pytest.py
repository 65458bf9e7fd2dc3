"""The timers that run under pytest: kernbench and pytest-benchmark."""

import os
import sys
import timeit
from pathlib import Path
from statistics import median
from time import perf_counter

import pytest

sys.path.insert(0, str(Path(__file__).parent))
from workloads import report, requested, scale

_, WORKLOADS = requested()
LABEL = os.environ["TIMERS_LABEL"]


def plain_wall_time(tensors, device):
    kernel, args, _ = scale(128)(tensors)
    runs = timeit.repeat(lambda: (kernel(*args), device.synchronize()), number=500, repeat=21)
    return median(runs) / 500


def test_kernbench_prelude(kernbench, tensors, device):
    """What a process pays once is paid here, as the other timers pay it before their first case."""
    report(LABEL, "wall before", plain_wall_time(tensors, device))
    kernel, args, reference = scale(128)(tensors)
    # The second call looks for thread pools among the libraries that the first has loaded.
    for name in ("first", "second"):
        kernbench(kernel, *args, reference=reference, flops=128, name=name)
    if "after torch.profiler" in LABEL:
        import torch

        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]):
            torch.ones(8, device="cuda").sum().item()


@pytest.mark.parametrize("name", WORKLOADS)
def test_kernbench(kernbench, tensors, name):
    kernel, args, reference = WORKLOADS[name](tensors)
    if not name.startswith("compiles"):
        kernel(*args)
    start = perf_counter()
    result = kernbench(kernel, *args, reference=reference)
    report(LABEL, name, result.time, perf_counter() - start)


def test_kernbench_postlude(tensors, device):
    report(LABEL, "wall after", plain_wall_time(tensors, device))


@pytest.mark.parametrize("name", WORKLOADS)
def test_plain_benchmark(benchmark, tensors, device, name):
    kernel, args, _ = WORKLOADS[name](tensors)

    def waited_for():
        kernel(*args)
        device.synchronize()

    waited_for()
    start = perf_counter()
    benchmark(kernel, *args) if device.kind == "cpu" else benchmark(waited_for)
    report(LABEL, name, benchmark.stats.stats.median, perf_counter() - start)
