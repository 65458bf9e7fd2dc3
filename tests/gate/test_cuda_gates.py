"""On a GPU: what a slower row says of its launches, and what Nsight Compute counts."""

import json
import shutil
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.kernbench(devices=["cuda"])
SPILLING = Path(__file__).parents[2] / "benchmarks" / "gate" / "spilling_suite.py"
STRIDED = """
import cupy
SOURCE = '''extern "C" __global__ void twice(const float* x, float* y, int stride) {
    __shared__ volatile float staged[256 * 32];
    int i = blockIdx.x * 256 + threadIdx.x;
    staged[threadIdx.x * stride] = x[i];
    y[i] = 2 * staged[threadIdx.x * stride];
}'''

def test_it(kernbench, tensors):
    twice = cupy.RawKernel(SOURCE, "twice")
    def strided(stride):
        return lambda x, y: twice((len(x) // 256,), (256,), (x, y, np.int32(stride)))
    race = {"neighbours": strided(1), "one bank": strided(32)}
    kernbench(race, tensors.normal(1 << 20), tensors.empty(1 << 20), reference=double, stress=False)
"""


def test_a_triton_kernel_that_spills_fails_with_its_registers_named(bench, pytester, device):
    pytest.importorskip("cupti")
    pytest.importorskip("triton")
    shutil.copy(SPILLING, pytester.path / "test_it.py")

    def run(tile, *options):
        pytester.makefile(".json", planted=json.dumps({"tile": tile}))
        return bench(None, *options, subprocess=True, device="cuda")

    [before] = run(128, "--benchmark-save=base").records["test_ours[cuda]"]["breakdown"]
    [resources] = before["resources"]
    assert (resources["grid"], resources["block"]) == ([16, 16, 1], [128, 1, 1])
    assert (resources["local_bytes"], resources["shared_bytes"] > 0) == (0, True)
    after = run(256, "--kernbench-gate", "--benchmark-compare")
    assert after.ret == 1
    after.stdout.fnmatch_lines(["*product: registers * to 255, now spills *grid 16x16 to 8x8*"])


def test_nsight_compute_counts_each_row_of_a_race(bench, device):
    if not shutil.which("ncu"):
        pytest.skip("needs Nsight Compute")
    result = bench(STRIDED, "--kernbench-count", "-v", subprocess=True, device="cuda")
    if result.ret == pytest.ExitCode.USAGE_ERROR:
        result.stderr.fnmatch_lines(["*count cannot be used on cuda: *"])
        pytest.skip(f"needs the GPU's counters: {result.stderr.str()}")
    assert [record["uncounted"] for record in result.records.values()] == [None, None]
    apart, together = (record["gpu_counts"] for record in result.records.values())
    warps = (1 << 20) // 32
    assert 5 * warps < apart["instructions"] == together["instructions"] < 50 * warps
    assert apart["bank_conflicts"] < 10 * warps < 31 * warps < together["bank_conflicts"]
    assert 4 << 20 <= apart["memory_bytes"] < 16 << 20
    assert 0 < apart["occupancy"] <= 1
    result.stdout.fnmatch_lines(["*counted: instructions *, memory traffic *"])


@pytest.mark.slow
@pytest.mark.alone
def test_ab_names_the_launch_and_honours_sustained_load(pytester, device):
    pytest.importorskip("cupti")
    body = """
import numpy as np
from kernbench.devices import instruments
def spin(microseconds):
    instruments.kernel("spin")(({0},), (1,), (np.uint64(1000 * microseconds),))
def test_burst(kernbench):
    kernbench(spin, 100 * {0}, reference=None)
def test_sustained(kernbench):
    kernbench(spin, 300, reference=None, sustained=True, threshold="20%")
def test_other_load(kernbench):
    kernbench(spin, 300, reference=None, sustained={0} > 1)
"""
    for blocks, side in enumerate(("base", "head"), 1):
        (pytester.mkdir(side) / "test_it.py").write_text(body.format(blocks))
    command = "ab", "base", "head", "-o", "v.json", "--", "--kernbench-device=cuda"
    assert pytester.run(sys.executable, "-m", "kernbench", *command, timeout=400).ret == 1
    verdicts = json.loads((pytester.path / "v.json").read_text())["verdicts"]
    found = {(v["name"].partition("::test_")[2], v["clock"]): v for v in verdicts}
    assert "kernbench_spin: grid 1 to 2" in found["burst[cuda]", "device"]["note"]
    assert found["other_load[cuda]", "wall"]["note"] == "sustained was False, is True"
    for clock in ("device", "wall"):
        sustained = found["sustained[cuda]", clock]
        assert (sustained["verdict"], sustained["new"]) == ("same", pytest.approx(3e-4, rel=0.25))
