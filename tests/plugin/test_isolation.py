"""A crash or a hang costs one test."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from waiting import wait_until

from kernbench import cli

FAULTS = """
import ctypes, os, signal

libc, holding_the_gil = ctypes.CDLL(None), ctypes.PyDLL(None)
FAULTS = {
    3: lambda: ctypes.string_at(0),
    9: libc.abort,
    14: lambda: libc.exit(0),
    20: lambda: os.kill(os.getpid(), signal.SIGKILL),
    26: lambda: holding_the_gil.sleep(1000),
}

@pytest.mark.parametrize("n", range(30))
def test_it(kernbench, tensors, n):
    def mine(x):
        FAULTS.get(n, int)()
        return 2 * x
    kernbench(mine, tensors.normal(9), reference=double)
"""
CAUSES = {
    3: ("crashed", "killed by SIGSEGV"),
    9: ("crashed", "killed by SIGABRT"),
    14: ("crashed", "it exited with status 0"),
    20: ("crashed", "killed by SIGKILL (out of memory?)"),
    26: ("timeout", "no end after 5 s"),
}


@pytest.mark.slow
@pytest.mark.parametrize("spread", [[], ["-n2"]])
def test_five_faults_cost_five_tests(bench, pytester, spread):
    options = "--kernbench-timeout=5", "--junitxml=junit.xml", "--kernbench-report=report.csv"
    result = bench(FAULTS, *options, *spread, subprocess=True)
    result.assert_outcomes(passed=25, failed=5)
    assert (result.ret, len(result.rows), result.run["kernbench"].get("incomplete")) == (
        1,
        25,
        None,
    )
    outputs = [(pytester.path / name).read_text() for name in ("junit.xml", "report.csv")]
    for n, (status, cause) in CAUSES.items():
        said = f"{status}: {cause} in the implementation 'mine', during the first check"
        [test] = (
            name
            for name in result.run["kernbench"]["failures"]
            if f"{n}-" in name or f"-{n}]" in name
        )
        assert result.run["kernbench"]["failures"][test] == said
        assert result.run["kernbench"]["statuses"][test] == status
        assert all(said in text for text in (result.stdout.str(), *outputs))
    assert "in mine" in result.stdout.str()


def test_tests_behave_as_they_do_without_isolation(bench, pytester):
    body = """
    import warnings, pathlib

    @pytest.fixture(scope="session")
    def shared():
        yield []
        pathlib.Path("cleared").touch()

    def test_first(kernbench, tensors, shared):
        shared.append(1)
        warnings.warn("mind this")
        kernbench(double, tensors.normal(9), reference=double)

    def test_skipped(shared):
        assert shared == [1]
        pytest.skip("not today")

    @pytest.mark.xfail
    def test_expected():
        raise ValueError

    def test_wrong(kernbench, tensors):
        print("some output")
        kernbench(abs, tensors.normal(9), reference=double)
    """
    result = bench(body, "--kernbench-isolate", "-rs")
    result.assert_outcomes(passed=1, skipped=1, xfailed=1, failed=1)
    for words in ("not today", "mind this", "some output", "are wrong", "kernbench: 1 rows"):
        assert words in result.stdout.str()
    assert list(result.run["kernbench"]["statuses"].values()) == ["wrong"]
    assert (pytester.path / "cleared").exists()


def test_the_gate_judges_isolated_rows(bench):
    body = """
    from scripted_times import taking
    def test_it(kernbench, tensors):
        kernbench(taking({}), tensors.normal(9), reference=double)
    """
    bench(body.format(1e-4), "-p", "scripted_times", "--benchmark-save=old")
    gate = "--benchmark-compare", "--kernbench-gate", "--kernbench-isolate", "--benchmark-autosave"
    assert bench(None, "-p", "scripted_times", *gate).ret == 0
    result = bench(body.format(3.0e-4), "-p", "scripted_times", *gate)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*slower*+200*"])


def test_rows_come_back_from_forked_tests(bench):
    pytest.importorskip("pytest_forked")
    if bench(
        "def test_it(): pass", "--forked", "-p", "no:kernbench", device=None, subprocess=True
    ).ret:
        pytest.skip("pytest-forked does not work with this pytest")
    result = bench(FAULTS.replace("range(30)", "range(5)"), "--forked", subprocess=True)
    assert (len(result.rows), [*result.run["kernbench"]["statuses"].values()]) == (4, ["crashed"])


def test_a_timeout_that_no_clock_can_hold(bench):
    bench("", "--kernbench-timeout=1e30s").stderr.fnmatch_lines(["*give a number of seconds*"])


@pytest.mark.kernbench(devices=["cuda"])
def test_a_gpu_fault_and_a_long_spin_cost_one_test_each(bench, device):
    body = """
    import cupy
    NOW = 'asm volatile("mov.u64 %0, %globaltimer;" : "=l"({}))'
    SOURCES = {
        "wild": "*(float*)8 = 1",
        "spin": f"long long a, b; {NOW.format('a')}; do {NOW.format('b')}; while (b - a < 2e10)",
    }

    @pytest.mark.parametrize("kind", ["first", "wild", "second", "spin", "third"])
    def test_it(kernbench, tensors, kind):
        def kernel(x):
            source = 'extern "C" __global__ void run() { %s; }' % SOURCES.get(kind, "")
            cupy.RawKernel(source, "run")((1,), (1,), ())
            return 2 * x
        kernbench(kernel, tensors.normal(9), reference=double)
    """
    bench(body, "-k", "first", device="cuda", subprocess=True)
    result = bench(body, "--kernbench-timeout=5", device="cuda", subprocess=True)
    result.assert_outcomes(passed=3, failed=2)
    assert list(result.run["kernbench"]["statuses"].values()) == ["crashed", "timeout"]


@pytest.mark.slow
class TestAb:
    BODY = """
import ctypes, os, pathlib, time, pytest

@pytest.mark.parametrize("kind", ["before", "crash", "hang", "after"])
def test_it(kernbench, tensors, kind):
    def kernel(x):
        if IS_HEAD and kind == "crash":
            ctypes.string_at(0)
        if IS_HEAD and kind == "hang":
            pathlib.Path(os.environ["PID_FILE"]).write_text(str(os.getpid()))
            time.sleep(1000)
        return -x
    kernbench(kernel, tensors.normal(9), reference=lambda x: -x, threshold=0.9)
"""

    @pytest.fixture
    def sides(self, tmp_path, monkeypatch):
        monkeypatch.setenv("PID_FILE", str(tmp_path / "pid"))
        for name in ("base", "head"):
            (tmp_path / name).mkdir()
            (tmp_path / name / "test_it.py").write_text(f"IS_HEAD = {name == 'head'}{self.BODY}")
        return str(tmp_path / "base"), str(tmp_path / "head")

    def test_a_crash_and_a_hang_name_their_tests(self, sides, tmp_path, capsys):
        output = ["-o", str(tmp_path / "found.json")]
        assert cli.main(["ab", *sides, "--timeout=4", *output, "--", "--kernbench-device=cpu"]) == 2
        printed = " ".join(capsys.readouterr().out.split())
        assert (
            "crash] fails on the head: crashed: killed by SIGSEGV in the implementation"
            in printed.replace("-cpu", "")
        )
        assert "hang] fails on the head: timeout" in printed.replace("-cpu", "")
        assert all(kind in (tmp_path / "found.json").read_text() for kind in ("before", "after"))

    @pytest.mark.parametrize("ending", [signal.SIGHUP, signal.SIGKILL])
    def test_no_process_outlives_it(self, sides, tmp_path, ending):
        command = [sys.executable, "-m", "kernbench", "ab", *sides, "--", "-k", "hang and cpu"]
        environment, pid = os.environ | {"TMPDIR": str(tmp_path)}, tmp_path / "pid"
        with subprocess.Popen(command, env=environment) as process:
            wait_until(lambda: pid.exists() and pid.read_text())
            process.send_signal(ending)
        wait_until(lambda: not Path("/proc", pid.read_text()).exists())
