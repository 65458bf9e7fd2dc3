"""What kernbench itself costs: at pytest's start, in sweeps, comparing and reporting.

python benchmarks/costs.py start | sweep | saving | isolation | lone | compare | report
"""

import argparse
import copy
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

SWEEP = """
import numpy as np, pytest
@pytest.mark.kernbench(kernel="negative")
def test_it(kernbench, tensors, case):
    kernbench(np.negative, tensors.normal(case.n % 100 + 1), reference=np.negative)
"""
LONE = """
import numpy as np, pytest
@pytest.mark.parametrize("turn", range(20))
def test_it(kernbench, tensors, turn):
    kernbench(np.exp, tensors.normal(1000), reference=np.exp)
"""
RACE = """
import numpy as np, pytest
RACERS = {"numpy": np.square, "product": lambda x: x * x, "power": lambda x: x**2.0,
          "einsum": lambda x: np.einsum("i,i->i", x, x)}
@pytest.mark.kernbench(kernel="square")
def test_it(kernbench, tensors, case):
    kernbench(RACERS, tensors.normal(case.n, dtype=case.dtype), reference=np.square, flops=case.n)
"""


def measure(*words, **env):
    """Seconds, peak megabytes and output of a Python module's run."""
    start = perf_counter()
    command = [sys.executable, "-m", *words]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=os.environ | env, text=True
    ) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, output
    return perf_counter() - start, usage.ru_maxrss * 1024 / 1e6, output


def measure_apart(*words):
    """From a small process, as a child's peak counts from its parent's size."""
    command = f"import costs; print(*costs.measure{words}[:2])"
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    return map(float, subprocess.check_output([sys.executable, "-c", command], env=env).split())


def start():
    Path("test_it.py").write_text("def test_it(): pass")
    # Other plugins would only make the share look smaller.
    bare = "pytest", "-q", "-p", "no:hypothesispytest", "-p", "no:xdist"
    pairs = [(measure(*bare)[0], measure(*bare, "-p", "no:kernbench")[0]) for _ in range(60)]
    added, without = median(a / b - 1 for a, b in pairs), median(b for _, b in pairs)
    print(f"pytest takes {1e3 * without:.0f} ms without kernbench, and {added:+.1%} with it")


def run_sweep(cases, *options):
    Path("test_it.py").write_text(SWEEP)
    Path("suite.yaml").write_text("negative: {axes: {n: 1}, sweep: n}")
    return measure(
        "pytest", "-q", "--kernbench-device=cpu", f"--kernbench-max-size={cases}", *options
    )


def sweep():
    for cases in (1000, 10_000):
        seconds, peak, _ = run_sweep(cases, "--kernbench-repeat=100", "--kernbench-warmup=10")
        print(f"{cases:,} cases: {seconds:.0f} s, {peak:.0f} MB")


def saving():
    """Rows are written to disk as they come, which must not cost more as they grow."""
    for cases in (1000, 10_000):
        counts = "--kernbench-repeat=10", "--kernbench-warmup=0"
        seconds = run_sweep(cases, *counts, "--benchmark-json=run.json")[0]
        print(f"{cases:,} cases, saved: {1e3 * seconds / cases:.1f} ms each")


def isolation():
    ratios, changes = [], []
    for _ in range(15):
        seconds, times = [], []
        for isolate in ("--no-kernbench-isolate", "--kernbench-isolate"):
            seconds.append(run_sweep(100, isolate, "--benchmark-json=run.json")[0])
            rows = json.loads(Path("run.json").read_text())["benchmarks"]
            times.append(median(row["stats"]["median"] for row in rows))
        ratios.append(seconds[1] / seconds[0] - 1)
        changes.append(times[1] / times[0] - 1)
        print(f"{seconds[0]:.1f} s, isolated {seconds[1]:.1f} s; rows read {changes[-1]:+.0%}")
    print(f"100 isolated cases take {median(ratios):+.1%}, and read {median(changes):+.1%}")


def lone():
    Path("test_it.py").write_text(LONE)
    for _ in range(3):
        output = measure("pytest", "-q", "--kernbench-device=cpu", "--durations=0", "-vv")[2]
        seconds = [
            float(line.partition("s ")[0]) for line in output.splitlines() if "s call " in line
        ]
        print(f"{len(seconds)} cases: {1e3 * sum(seconds) / len(seconds):.0f} ms each")


def compare():
    run_sweep(20, "--benchmark-json=few.json")
    run = json.loads(Path("few.json").read_text())
    rows = [copy.deepcopy(run["benchmarks"][i % 20]) for i in range(10_000)]
    for index, row in enumerate(rows):
        row["fullname"] += f"[{index}]"
    for kind in ("with raw samples", "without"):
        for name in ("old.json", "new.json"):
            Path(name).write_text(json.dumps(run | {"benchmarks": rows}, indent=4))
        seconds, peak = measure_apart("kernbench", "compare", "old.json", "new.json")
        size = Path("old.json").stat().st_size / 1e6
        print(
            f"two runs of 10,000 rows {kind} ({size:.0f} MB each): {seconds:.1f} s, {peak:.0f} MB"
        )
        for row in rows:
            row["stats"].pop("data", None)


def report():
    from playwright.sync_api import sync_playwright

    Path("test_it.py").write_text(RACE)
    Path("suite.yaml").write_text("square: {axes: {n: 1, dtype: [float32, float64]}, sweep: n}")
    sizes = "--kernbench-max-size=1250", "--kernbench-repeat=64", "--kernbench-warmup=10"
    measure("pytest", "-q", "--kernbench-device=cpu", *sizes, "--benchmark-json=run.json")
    seconds, peak = measure_apart("kernbench", "report", "run.json", "-o", "report.html")
    page = Path("report.html").resolve()
    size = page.stat().st_size / 1e6
    print(f"10,000 rows: {seconds:.1f} s and {peak:.0f} MB to write {size:.1f} MB")
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = perf_counter()
        tab.goto(page.as_uri(), wait_until="commit")
        tab.locator("body[aria-busy=false]").wait_for()
        opened = perf_counter()
        tab.fill("#filter", "float32")
        tab.locator("body[aria-busy=false]").wait_for()
        filtered = perf_counter() - opened
    print(f"all charts drawn after {opened - start:.1f} s; a filter takes {filtered:.1f} s")


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (start, sweep, saving, isolation, lone, compare, report)
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    chosen = parts[parser.parse_args().part]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        chosen()
