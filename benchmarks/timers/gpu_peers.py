"""The other GPU timers, each used as its documentation shows. Run with the name of one."""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

import cupy
from workloads import report, requested

from kernbench.devices.cuda import CudaDevice
from kernbench.tensors.factory import Tensors
from kernbench.tensors.tracking import Scope
from kernbench.timing.cache_flush import flusher

DEVICE = CudaDevice("cuda")
# Its default is 15 s. The cap can only flatter its time per case.
NVBENCH_TIMEOUT = 3


def calls():
    for name, build in requested()[1].items():
        kernel, args, _ = build(Tensors(DEVICE, Scope(seed=0)))
        kernel(*args)
        DEVICE.synchronize()
        yield name, partial(kernel, *args)


def time_each(label, timer):
    for name, call in calls():
        start = perf_counter()
        report(label, name, timer(call), perf_counter() - start)


def torch_profiler():
    import torch

    def trace(flush, call, count=20):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            for _ in range(count + 5):
                flush()
                DEVICE.synchronize()
                call()
                DEVICE.synchronize()
        on_gpu = (e for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA)
        durations = {}
        for event in on_gpu:
            durations.setdefault(event.name, []).append(event.device_time)
        # The flush is the only memset, and no workload launches one kernel twice.
        return 1e-6 * sum(median(d[-count:]) for n, d in durations.items() if "Memset" not in n)

    time_each("profiler warm", partial(trace, lambda: None))
    time_each("profiler cold", partial(trace, flusher(DEVICE, "cold")))


def do_bench():
    import triton.testing

    time_each("do_bench cold", lambda f: 1e-3 * triton.testing.do_bench(f, return_mode="median"))


def cupyx_benchmark():
    from cupyx.profiler import benchmark

    def timer(call):
        return median(benchmark(call, name="kernel", max_duration=0.5).gpu_times[0])

    time_each("cupyx warm", timer)


def nvbench():
    from cuda import bench

    def register(name, call):
        def measure(state):
            stream = cupy.cuda.Stream.from_external(state.get_stream())

            def launch(_):
                with stream:
                    call()

            # nvbench must be told that a kernel synchronises, or it deadlocks.
            state.exec(launch, sync=name.startswith("synchronises"))

        bench.register(measure).set_name(name).set_timeout(NVBENCH_TIMEOUT)

    for name, call in calls():
        register(name, call)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "nvbench.json")
        bench.run_all_benchmarks(["nvbench", "--quiet", "--json", str(path)])
        for benchmark in json.loads(path.read_text())["benchmarks"]:
            report_nvbench(benchmark["name"], benchmark["states"][0]["summaries"])


def report_nvbench(name, summaries):
    values = {
        summary["tag"]: next((d["value"] for d in summary["data"] if d["name"] == "value"), None)
        for summary in summaries
        if summary.get("data")
    }
    spent = sum(float(values.get(f"nv/{mode}/walltime", 0)) for mode in ("cold", "batch"))
    for label, mode in (("nvbench cold", "cold"), ("nvbench warm", "batch")):
        seconds = values.get(f"nv/{mode}/time/gpu/median") or values.get(f"nv/{mode}/time/gpu/mean")
        if seconds:
            report(label, name, float(seconds), spent)


if __name__ == "__main__":
    {f.__name__: f for f in (torch_profiler, do_bench, cupyx_benchmark, nvbench)}[sys.argv[1]]()
