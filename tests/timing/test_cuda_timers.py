"""The CUDA timers, on kernels that spin for a known time.

Bounds are wide: these tests tell a right reading from a wrong kind of reading. How close the
readings come is for benchmarks/compare_timers.py to show.
"""

import json

import pytest

pytestmark = [pytest.mark.kernbench(devices=["cuda"]), pytest.mark.slow, pytest.mark.alone]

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


QUERIES = """
import torch

def test_record_stream(kernbench):
    side, x = torch.cuda.Stream(), torch.ones(1 << 20, device="cuda")
    def kernel():
        y = x + 1
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            z = y * 2
        y.record_stream(side)
        del y
        torch.cuda.current_stream().wait_stream(side)
        return z + 1
    kernbench(kernel, reference=None)

def test_one_query(kernbench):
    event = cupy.cuda.Event()
    kernbench(lambda: (spin(300), event.record(), event.done, spin(10)), reference=None)

def test_event_wait(kernbench):
    event = cupy.cuda.Event()
    kernbench(lambda: (spin(1), event.record(), event.synchronize(), spin(10)), reference=None)

def test_polling(kernbench):
    event = cupy.cuda.Event()
    def kernel():
        spin(300), event.record()
        while not event.done:
            pass
        spin(10)
    kernbench(kernel, reference=None)
"""
LOOP = """
from cuda.bindings import driver

SOURCE = '''
extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(unsigned long long, unsigned);
extern "C" __global__ void step(unsigned long long handle, unsigned* made) {
    cudaGraphSetConditional(handle, ++*made % 10 != 0);
}'''

def checked(status, *results):
    assert status == driver.CUresult.CUDA_SUCCESS, status
    return results

def looping(stream, made, microseconds, around):
    step = cupy.RawKernel(SOURCE, "step")
    step.compile(), spin(1)
    [graph], [context] = checked(*driver.cuGraphCreate(0)), checked(*driver.cuCtxGetCurrent())
    [handle] = checked(*driver.cuGraphConditionalHandleCreate(graph, context, 1, 1))

    def capture(graph, after, work):
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        begin = driver.cuStreamBeginCaptureToGraph
        checked(*begin(stream.ptr, graph, after, None, len(after), mode))
        with stream:
            work()
        checked(*driver.cuStreamEndCapture(stream.ptr))

    before = []
    if around:
        capture(graph, [], lambda: spin(microseconds))
        before = checked(*driver.cuGraphGetNodes(graph, 1))[0]
    loop = driver.CUgraphNodeParams()
    loop.type = driver.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL
    loop.conditional.handle, loop.conditional.ctx, loop.conditional.size = handle, context, 1
    loop.conditional.type = driver.CUgraphConditionalNodeType.CU_GRAPH_COND_TYPE_WHILE
    [node] = checked(*driver.cuGraphAddNode(graph, before, None, len(before), loop))
    arguments = np.uint64(int(handle)), made
    body = loop.conditional.phGraph_out[0]
    capture(body, [], lambda: (spin(microseconds), step((1,), (1,), arguments)))
    if around:
        capture(graph, [node], lambda: spin(microseconds))
    [ready] = checked(*driver.cuGraphInstantiate(graph, 0))
    return lambda: checked(*driver.cuGraphLaunch(ready, cupy.cuda.get_current_stream().ptr))

@pytest.mark.parametrize("around", [False, True])
def test_loop(kernbench, around):
    made = cupy.zeros(1, "uint32")
    launch = looping(cupy.cuda.Stream(non_blocking=True), made, 100, around)
    kernbench(launch, reference=None)

def test_many_nodes(kernbench):
    spin(1)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        for _ in range(300):
            spin(1)
        graph = stream.end_capture()
    kernbench(graph.launch, reference=None)
"""


def test_a_query_is_no_wait_but_polling_is(pytester, device):
    pytest.importorskip("cupti")
    pytest.importorskip("torch")
    result, rows = run(pytester, QUERIES)
    result.assert_outcomes(passed=4)
    assert [name for name, row in rows.items() if row["clock"] == "wall"] == [
        "event_wait",
        "polling",
    ]
    # PyTorch launches through CUDA's runtime, and CuPy through its driver.
    launches = (part for row in rows.values() for part in row["breakdown"])
    assert {part["resources"][0]["local_bytes"] for part in launches} == {0}


def test_a_loop_in_a_graph_is_timed_with_all_its_passes(pytester, device):
    pytest.importorskip("cupti")
    pytest.importorskip("cuda.bindings", "13")
    result, _ = run(pytester, LOOP)
    result.assert_outcomes(passed=3)
    saved = json.loads((pytester.path / "run.json").read_text())["benchmarks"]
    alone, between, many = (row["extra_info"]["kernbench"] for row in saved)
    assert (alone["time"], between["time"]) == pytest.approx((1000e-6, 1200e-6), rel=0.25)
    assert (many["timer"], many["launches"]) == ("trace", 300), many["warnings"]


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
