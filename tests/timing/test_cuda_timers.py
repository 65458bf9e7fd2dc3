"""The CUDA timers, on kernels that spin for a known time.

Bounds are wide: these tests tell a right reading from a wrong kind of reading. How close the
readings come is for benchmarks/compare_timers.py to show.
"""

import json

import pytest

pytestmark = pytest.mark.kernbench(devices=["cuda"])

PRELUDE = """
import cupy, numpy as np, pytest
from kernbench.devices import instruments

def spin(microseconds):
    instruments.kernel("spin")((1,), (1,), (np.uint64(1000 * microseconds),))
"""
KINDS = """
def test_plain(kernbench):
    kernbench(spin, 200, reference=None)

def test_side_stream(kernbench):
    side = cupy.cuda.Stream(non_blocking=True)
    def kernel():
        with side:
            spin(200)
    kernbench(kernel, reference=None)

def test_two_streams_at_once(kernbench):
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]
    def kernel():
        for stream in streams:
            with stream:
                spin(1000)
    kernbench(kernel, reference=None)

def test_synchronises_inside(kernbench, device):
    kernbench(lambda: (spin(100), device.synchronize(), spin(100)), reference=None)

def test_graph(kernbench):
    spin(1)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        spin(100), spin(100)
        graph = stream.end_capture()
    kernbench(graph.launch, reference=None)

# Enough readings to outlast a busy moment, in which an empty pair of events looks like work.
@pytest.mark.benchmark(min_rounds=200)
def test_no_gpu_work(kernbench):
    kernbench(lambda: None, reference=None)

def test_in_place_and_cold(kernbench, tensors):
    x = tensors.normal(1000)
    kernbench(lambda x: cupy.negative(x, x), x, reference=np.negative, outputs=[x], cache="cold")
"""


def run(pytester, body, *options):
    pytester.makepyfile(test_kernels=PRELUDE + body)
    result = pytester.runpytest_subprocess(
        "--kernbench-device=cuda", "--benchmark-json=run.json", *options, timeout=200
    )
    rows = json.loads((pytester.path / "run.json").read_text())["benchmarks"]
    return result, {r["name"].split("[")[0][5:]: r["extra_info"]["kernbench"] for r in rows}


def test_the_trace(pytester, device):
    pytest.importorskip("cupti")
    result, rows = run(pytester, KINDS, "-v")
    result.assert_outcomes(passed=7)
    for name in ("plain", "side_stream", "synchronises_inside", "graph"):
        assert rows[name]["timer"] == "trace"
        assert rows[name]["device_time"] == pytest.approx(200e-6, rel=0.25)
        assert rows[name]["leaves_device"] == (name == "synchronises_inside")
    assert rows["two_streams_at_once"]["time"] == pytest.approx(1e-3, rel=0.4)
    assert [(p["name"], p["count"]) for p in rows["graph"]["breakdown"]] == [("kernbench_spin", 2)]
    assert rows["in_place_and_cold"]["launches"] == 1
    assert (rows["no_gpu_work"]["timer"], rows["no_gpu_work"]["device_time"]) == ("wall", None)
    result.stdout.fnmatch_lines(["*2x kernbench_spin", "*no work ran on the GPU*"])


def test_gated_events_fall_back_to_wall_time_where_they_would_misread(pytester, device):
    result, rows = run(pytester, KINDS, "--kernbench-timer=events")
    result.assert_outcomes(passed=7)
    # On a busy card the shortest kernel may go either way; test_event_readings.py has it.
    for name in ("plain", "graph"):
        assert rows[name]["timer"] == "events"
        assert rows[name]["time"] == pytest.approx(200e-6, rel=0.25)
    for name in ("side_stream", "two_streams_at_once", "synchronises_inside", "no_gpu_work"):
        assert rows[name]["timer"] == "wall"
    assert rows["side_stream"]["time"] > 200e-6
    assert "waits for the device" in rows["synchronises_inside"]["warnings"][0]


def test_before_during_and_after_the_torch_profiler(pytester, device):
    pytest.importorskip("cupti")
    pytest.importorskip("torch")
    body = """
import torch
def profile():
    return torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])

def test_before(kernbench):
    kernbench(spin, 200, reference=None)

def test_during(kernbench):
    with profile() as profiler:
        kernbench(spin, 200, reference=None)
    assert any("spin" in event.name for event in profiler.events())

def test_after(kernbench):
    kernbench(spin, 200, reference=None)

def test_the_profiler_still_works():
    with profile() as profiler:
        spin(200)
        torch.cuda.synchronize()
    times = [event.device_time for event in profiler.events() if "spin" in event.name]
    assert times == [pytest.approx(200, rel=0.25)]

def test_again(kernbench):
    kernbench(spin, 200, reference=None)
"""
    result, rows = run(pytester, body)
    result.assert_outcomes(passed=5)
    assert [row["timer"] for row in rows.values()] == ["trace", "events", "trace", "trace"]
    assert [row["time"] for row in rows.values()] == [pytest.approx(200e-6, rel=0.25)] * 4


@pytest.mark.parametrize("mark", ["", "@pytest.mark.xfail"])
def test_a_sticky_error_fails_one_test_skips_the_rest_and_keeps_the_rows(pytester, device, mark):
    body = f"""
def test_first(kernbench):
    kernbench(spin, 10, reference=None)

{mark}
def test_guilty(kernbench, tensors):
    wild = cupy.RawKernel('extern "C" __global__ void wild() {{ *(int*)8 = 1; }}', "wild")
    kernbench(lambda x: wild((1,), (1,), ()), tensors.normal(4), reference=np.negative)

@pytest.mark.parametrize("n", range(3))
def test_later(kernbench, tensors, n):
    kernbench(np.negative, tensors.normal(4), reference=np.negative)

def test_on_the_cpu(kernbench, device):
    kernbench(lambda: None, reference=None)
"""
    result, rows = run(pytester, body, "--kernbench-device=cpu", "-rsx", "-k", "cuda or on_the_cpu")
    assert result.ret == 1
    result.assert_outcomes(passed=2, skipped=4, **{"xfailed" if mark else "failed": 1})
    assert list(rows) == ["first", "on_the_cpu"]
    result.stdout.fnmatch_lines(["SKIPPED*cuda is unusable after a fault in*test_guilty*"])
    if not mark:
        result.stdout.fnmatch_lines(["*cudaErrorIllegalAddress*compute-sanitizer*"])
