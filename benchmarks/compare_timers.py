"""Times the same kernels with kernbench and its peers, each in its own process.

    python benchmarks/compare_timers.py cpu           # kb.native against a C loop; cost of a case
    python benchmarks/compare_timers.py gpu           # readings, warm and cold
    python benchmarks/compare_timers.py gpu-cost      # cost of a case, and run-to-run spread

The GPU tables need PyTorch, Triton and cuda-bench. They are printed as Markdown.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean, median, stdev

from timers.workloads import WORKLOADS

from kernbench.devices.registry import Registry

HERE = Path(__file__).parent / "timers"
SMALL_ON_GPU = ["scale 128", "scale 128K", "spin 100", "spin 900"]


def pytest_command(module, device, *options):
    quiet = ["-qs", "-p", "no:cacheprovider", "--benchmark-quiet"]
    return ["-m", "pytest", HERE / module, f"--kernbench-device={device}", *quiet, *options]


def kernbench(device, *options):
    return pytest_command("under_pytest.py", device, "-k", "test_kernbench", *options)


def plain_benchmark(device):
    return pytest_command("under_pytest.py", device, "-k", "test_plain_benchmark")


def peer(name):
    return [HERE / "gpu_peers.py", name]


def collect(commands, device, names, runs=1):
    """{timer: {workload: [(seconds per call, seconds spent), ...]}}. Runs take turns."""
    readings = defaultdict(lambda: defaultdict(list))
    for label, command in list(commands.items()) * runs:
        env = {**os.environ, "TIMERS_LABEL": label, "TIMERS_REQUEST": json.dumps([device, names])}
        done = subprocess.run([sys.executable, *command], env=env, capture_output=True, text=True)
        if done.returncode:
            print(f"{label} failed:\n{(done.stdout + done.stderr)[-2000:]}", file=sys.stderr)
        for line in done.stdout.splitlines():
            if line.startswith("READING"):
                timer, workload, *reading = json.loads(line.removeprefix("READING"))
                readings[timer][workload].append(reading)
    return readings


def print_table(title, readings, names, cell):
    print(f"\n{title}\n\n| | {' | '.join(readings)} |\n|---|{'--:|' * len(readings)}")
    for name in names:
        cells = (cell(by_name[name]) if by_name[name] else "" for by_name in readings.values())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def in_units(unit):
    return lambda runs: f"{median(seconds for seconds, _ in runs) / unit:.2f}"


def cost_and_spread(runs):
    times = [seconds for seconds, _ in runs]
    spread = f", {stdev(times) / mean(times):.2%}" if len(times) > 1 else ""
    return f"{1e3 * median(spent for _, spent in runs):.0f} ms{spread}"


def print_cost(device, names, peers, runs):
    commands = {"kernbench": kernbench(device), "pytest-benchmark": plain_benchmark(device)}
    readings = collect(commands | peers, device, names, runs)
    title = f"Wall time of a case, and standard deviation of its reading over {runs} processes"
    print_table(title, readings, names, cost_and_spread)
    if device == "cuda":
        title = "Microseconds for a call and a wait, before any trace and after all cases"
        ours = {"kernbench": readings["kernbench"]}
        print_table(title, ours, ["wall before", "wall after"], each_run)


def each_run(runs):
    return ", ".join(f"{1e6 * seconds:.1f}" for seconds, _ in runs)


def on_cpu(runs):
    readings = collect({"native": pytest_command("native_loops.py", "cpu")}, "cpu", [])
    print_table("Nanoseconds per call", readings, list(readings["kb.native"]), in_units(1e-9))
    # Turn by turn, since the machine's speed changes between them.
    ratios = {
        name: [a / b for (a, _), (b, _) in zip(readings["kb.native"][name], turns, strict=True)]
        for name, turns in readings["C loop"].items()
        if turns
    }
    title = "kb.native over the C loop: the median of the turns' ratios"
    print_table(title, {"ratio": ratios}, ratios, lambda turns: f"{median(turns):.3f}")
    print_cost("cpu", list(WORKLOADS["cpu"]), {}, runs)


def on_gpu(_):
    events, cold = "--kernbench-timer=events", "--kernbench-cache=cold"
    commands = {
        "torch profiler": peer("torch_profiler"),
        "kernbench warm": kernbench("cuda", "--kernbench-timer=trace"),
        "kernbench cold": kernbench("cuda", "--kernbench-timer=trace", cold),
        "kernbench warm, after torch.profiler": kernbench("cuda", "--kernbench-timer=trace"),
        "kernbench events warm": kernbench("cuda", events),
        "kernbench events cold": kernbench("cuda", events, cold),
        "nvbench": peer("nvbench"),
        "do_bench": peer("do_bench"),
        "cupyx": peer("cupyx_benchmark"),
        "pytest-benchmark with a wait, warm": plain_benchmark("cuda"),
    }
    names = list(WORKLOADS["cuda"])
    readings = collect(commands, "cuda", names)
    for cache in ("warm", "cold"):
        chosen = {timer: found for timer, found in readings.items() if cache in timer}
        print_table(f"Microseconds per call, {cache} cache", chosen, names, in_units(1e-6))


def gpu_cost(runs):
    print_cost("cuda", SMALL_ON_GPU, {"nvbench": peer("nvbench")}, runs)


def main():
    tables = {"cpu": on_cpu, "gpu": on_gpu, "gpu-cost": gpu_cost}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", choices=tables)
    parser.add_argument("--runs", type=int, default=10, help="processes per timer, for the spread")
    options = parser.parse_args()
    device = Registry().get("cpu" if options.table == "cpu" else "cuda")
    print(device.describe()["hardware"])
    tables[options.table](options.runs)


if __name__ == "__main__":
    main()
