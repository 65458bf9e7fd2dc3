"""`--kernbench-report`, with scripted times."""

import pytest

BODY = """
from scripted_times import taking

def test_race(kernbench, tensors):
    racers = {"numpy": taking(4e-3), "mine": taking(SECONDS)}
    kernbench(racers, tensors.normal(8), reference=double)
"""


@pytest.fixture
def timed(bench, pytester):
    def timed(seconds, *options, **more):
        body = BODY.replace("SECONDS", str(seconds))
        result = bench(body, "-p", "scripted_times", "--kernbench-report=r.md", *options, **more)
        path = pytester.path / "r.md"
        result.report = path.read_text() if path.exists() else None
        return result

    return timed


def test_one_run_gives_every_format(timed, pytester):
    result = timed(1e-3, "--kernbench-report=out/r.html", "--kernbench-report=r.csv")
    result.stdout.fnmatch_lines(["kernbench: wrote the report *r.html"])
    assert "Nothing was compared" in result.report
    assert "| race | cpu | mine | numpy | 1 of 1 | 4.00x | 4.00x |" in result.report
    assert (pytester.path / "out/r.html").read_text(encoding="utf-8").startswith("<!DOCTYPE html>")
    assert (pytester.path / "r.csv").read_text().count("\n") == 3


def test_it_compares_with_the_latest_saved_run_or_the_named_one(timed):
    timed(1e-3, "--benchmark-save=fast")
    result = timed(3e-3, "--benchmark-save=slow")
    assert (result.ret, "fast\\.json\\: 1 slower, 1 same" in result.report) == (0, True)
    assert "slow\\.json\\: 2 same" in timed(3e-3).report
    assert "fast\\.json\\: 1 slower" in timed(3e-3, "--benchmark-compare=0001").report


def test_it_is_written_when_the_gate_fails(timed):
    timed(1e-3, "--benchmark-save=base")
    result = timed(3e-3, "--benchmark-compare", "--kernbench-gate")
    assert (result.ret, "| 1.00 ms | 3.00 ms | +200% |" in result.report) == (1, True)


def test_a_damaged_earlier_run_does_not_cost_the_report(timed, pytester):
    timed(1e-3, "--benchmark-save=base")
    next(pytester.path.glob(".benchmarks/*/*.json")).write_text("{")
    assert "Nothing was compared" in timed(1e-3).report


@pytest.mark.parametrize(
    ("option", "message"),
    [("--kernbench-report=r.pdf", "unknown extension"), ("--benchmark-disable", "nothing to show")],
)
def test_a_slip_is_reported_before_the_run(timed, option, message):
    result = timed(1e-3, option)
    result.stderr.fnmatch_lines([f"ERROR: *{message}*"])
    assert (result.ret, result.report) == (pytest.ExitCode.USAGE_ERROR, None)


def test_a_run_without_rows_says_that_there_is_no_report(timed):
    result = timed(1e-3, "-k", "nothing")
    result.stdout.fnmatch_lines(["*report has nothing to show: no benchmark finished"])
    assert result.report is None
