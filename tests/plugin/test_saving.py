"""Finished rows outlive the process, and a file that cannot be written."""

import json
from pathlib import Path

import pytest

from kernbench.results import saved_run

TWO_ROWS = """
@pytest.mark.parametrize("n", range(2))
def test_it(kernbench, tensors, n):
    kernbench(double, tensors.normal(9), reference=double)
"""


@pytest.mark.parametrize("ending", ["SIGSEGV", "SIGTERM", "SIGKILL", "SIGINT", "-x"])
def test_finished_rows_outlive_the_process(bench, pytester, ending):
    body = f"""
    import os, signal
    @pytest.mark.parametrize("n", range(5))
    def test_it(kernbench, tensors, n):
        if n == 3:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            os.kill(os.getpid(), getattr(signal, {ending!r}))
        kernbench(double, tensors.normal(9), reference=double)
    """
    bench(body, "--benchmark-save=cut", "-x", subprocess=True)
    for path in (pytester.path / "run.json", *pytester.path.glob(".benchmarks/*/*")):
        run = saved_run.read(path)
        assert (len(run.rows), run.is_incomplete) == (3, True)
    assert path.name == "0001_cut.json"


def test_a_whole_run_is_saved_once_and_not_marked(bench, pytester):
    bench(TWO_ROWS, "--benchmark-save=whole")
    [path] = pytester.path.glob(".benchmarks/*/*")
    assert "incomplete" not in json.loads(path.read_text())["kernbench"]


def test_storage_that_cannot_be_written_is_found_first(bench):
    result = bench(TWO_ROWS, "--benchmark-save=lost", "--benchmark-storage=/proc/sys")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*cannot save the run in /proc/sys*"])


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_disk_that_fills_costs_only_that_file(bench, pytester):
    options = "--benchmark-json=/dev/full", "--kernbench-report=report.md"
    result = bench(TWO_ROWS, *options)
    assert (result.ret, (pytester.path / "report.md").exists()) == (2, True)
    result.stdout.fnmatch_lines(
        ["*kernbench: 2 rows*", "*cannot save the run in /dev/full: No space*"]
    )
    assert "Traceback" not in result.stdout.str() + result.stderr.str()
