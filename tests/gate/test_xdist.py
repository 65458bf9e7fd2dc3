"""Timing under pytest-xdist."""

import itertools
import json
import os
import socket
import subprocess
import sys

import pytest

pytest.importorskip("xdist")
pytestmark = pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs core pinning")

LOGGING = """
import json, os
@pytest.mark.parametrize("n", range(6))
def test_it(kernbench, tensors, device, n):
    start = time.monotonic()
    kernbench(double, tensors.normal(3), reference=double)
    time.sleep(0.05)
    used = sorted(os.sched_getaffinity(0)) if device.kind == "cpu" else [device.location]
    with open(f"used-{n}.log", "w") as log:
        json.dump([used, start, time.monotonic()], log)

def test_plain(benchmark):
    benchmark(int)

def test_failing(kernbench):
    kernbench(int, reference=None)
    assert False
"""


def test_workers_never_share_hardware_and_the_controller_writes_one_run(bench, pytester, device):
    options = "-n3", "--benchmark-only", "--benchmark-cprofile=tottime"
    result = bench(LOGGING, *options, subprocess=True, device=device.name)
    result.assert_outcomes(passed=7, failed=1)
    assert set(result.rows) == {"test_plain", *(f"test_it[{n}-{device}]" for n in range(6))}
    row = result.rows[f"test_it[0-{device}]"]
    assert len(row["stats"]["data"]) == row["stats"]["rounds"]
    assert row["cprofile"]
    environments = result.run["kernbench"]["environments"]
    hardware = environments[row["extra_info"]["kernbench"]["environment"]]["hardware"]
    assert hardware == device.describe()["hardware"]
    result.stdout.fnmatch_lines(["*kernbench: 6 rows*", "*benchmark: 1 tests*"])
    uses = [json.loads(path.read_text()) for path in pytester.path.glob("used-*.log")]
    for (used, start, stop), (other, other_start, other_stop) in itertools.combinations(uses, 2):
        assert len(used) == 1
        assert used != other or stop <= other_start or other_stop <= start


def test_a_worker_on_another_host_reached_over_loopback(bench, pytester):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, "-u", "-m", "execnet.script.socketserver", address]
    env = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join([str(pytester.path), os.environ["PYTHONPATH"]]),
    }
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=env) as server:
        try:
            server.stdout.readline()
            options = (
                "--dist=load",
                f"--tx=socket={address}//chdir={pytester.path}",
                "-k",
                "not failing",
            )
            result = bench(LOGGING, *options, subprocess=True)
        finally:
            server.kill()
    result.assert_outcomes(passed=7)
    assert len(result.rows) == 7


def test_bad_input_found_by_a_worker_is_one_line(bench):
    result = bench(LOGGING, "-n1", device="toaster", subprocess=True)
    assert result.ret == 4
    result.stderr.fnmatch_lines(["ERROR: unknown device 'toaster'*"])


def test_a_suite_without_kernbench_stays_untimed_and_refused(pytester):
    pytester.makepyfile("def test_plain(benchmark): benchmark(int); assert benchmark.disabled")
    pytester.runpytest_subprocess("-n1").assert_outcomes(passed=1)
    result = pytester.runpytest_subprocess("-n1", "--benchmark-only")
    assert result.ret == 4
    result.stderr.fnmatch_lines(
        ["ERROR: Can't have both --benchmark-only and --benchmark-disable*"]
    )
