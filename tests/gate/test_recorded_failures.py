"""`on_error="record"` under pytest: the table, the saved run, the report and both gates."""

import json
import sys

import pytest

RACE = """
def test_it(kernbench, tensors):
    race = {{"right": double, "other": lambda x: {other}}}
    kernbench(race, tensors.normal(8), reference=double, on_error="record", threshold="9000%")
"""


@pytest.mark.parametrize("workers", [(), ("-n1",)], ids=["alone", "xdist"])
def test_a_failure_shows_with_its_cause_and_no_time(bench, pytester, workers):
    body = RACE.format(other="1 / 0")
    result = bench(body, "--kernbench-report=report.md", *workers, subprocess=bool(workers))
    assert result.ret == 0
    assert list(result.rows) == ["test_it[cpu][right]"]
    (failed,) = result.run["kernbench"]["failed_rows"]
    assert (failed["name"], failed["status"]) == ("test_it.py::test_it[cpu][other]", "raised")
    result.stdout.fnmatch_lines(["*other*raised*", "*ZeroDivisionError: division by zero"])
    assert "| raised | ZeroDivisionError" in (pytester.path / "report.md").read_text()


@pytest.mark.parametrize(("before", "status"), [("x + x", 1), ("3 * x", 0)])
def test_the_gate_does_not_pass_one_that_had_a_time(bench, before, status):
    bench(RACE.format(other=before), "--benchmark-save=base")
    gate = "--benchmark-compare", "--kernbench-gate", "--kernbench-allow=gone"
    result = bench(RACE.format(other="4.0 * x"), *gate)
    assert result.ret == status
    assert ("has no time now: wrong" in result.stdout.str()) == bool(status)


def test_nor_does_ab(pytester):
    for side, other in (("base", "x + x"), ("head", "3 * x")):
        text = "def double(x): return 2 * x\n" + RACE.format(other=other)
        (pytester.mkdir(side) / "test_it.py").write_text(text)
    command = "ab", "base", "head", "-o", "v.json", "--", "--kernbench-device=cpu"
    assert pytester.run(sys.executable, "-m", "kernbench", *command).ret == 1
    assert json.loads((pytester.path / "v.json").read_text())["counts"] == {"failed": 1, "same": 1}


def test_the_table_and_the_gate_agree_on_what_is_comparable(bench):
    body = """
    def test_it(kernbench, tensors):
        kernbench(sum, [tensors.normal(n) for n in {}], reference=sum)
    """
    bench(body.format([8] * 40), "--benchmark-save=base")
    changed = body.format([8] * 39 + [(1, 8)])
    bench(changed, "--benchmark-compare").stdout.fnmatch_lines(["* sum * n/a"])
    gated = bench(changed, "--benchmark-compare", "--kernbench-gate")
    gated.stdout.fnmatch_lines(["not comparable*", "*the later arrays differ*"])
