"""`--kernbench-report`, with scripted times."""

import pytest

BODY = """
from scripted_times import taking

def test_race(kernbench, tensors):
    race = {"numpy": taking(4e-3), "mine": taking(SECONDS)}
    kernbench(race, tensors.normal(8), reference=double)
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
    pytest.importorskip("plotly")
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


def test_a_damaged_baseline_stops_the_run_and_damaged_history_does_not(timed, pytester):
    for name in ("older", "base"):
        timed(1e-3, f"--benchmark-save={name}")
    older, base = sorted(pytester.path.glob(".benchmarks/*/*.json"))
    older.write_text("{")
    assert "2 same" in timed(1e-3).report
    base.write_text("{")
    timed(1e-3).stderr.fnmatch_lines(["ERROR: *base.json is cut short*"])


def test_a_wrong_kernel_is_in_the_report_and_the_saved_run(bench, pytester):
    body = """
    @pytest.mark.parametrize("factor", [2, 3])
    def test_it(kernbench, tensors, factor):
        kernbench(lambda x: factor * x, tensors.normal(8), reference=double)
    """
    result = bench(body, "--kernbench-report=r.md")
    ((test, why),) = result.run["kernbench"]["failures"].items()
    assert (test, "8 of 8 elements" in why) == ("test_it.py::test_it[3-cpu]", True)
    assert "failed, and has no time" in (pytester.path / "r.md").read_text()


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--kernbench-report=r.pdf", "unknown extension"),
        ("--benchmark-disable", "nothing to show"),
        ("--benchmark-json=r.md", "two options would write"),
    ],
)
def test_a_slip_is_reported_before_the_run(timed, option, message):
    result = timed(1e-3, option)
    result.stderr.fnmatch_lines([f"ERROR: *{message}*"])
    assert (result.ret, result.report) == (pytest.ExitCode.USAGE_ERROR, None)


def test_a_run_without_rows_says_that_there_is_no_report(timed):
    result = timed(1e-3, "-k", "nothing")
    result.stdout.fnmatch_lines(["*report has nothing to show: no benchmark finished"])
    assert result.report is None
