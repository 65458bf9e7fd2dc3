"""What a report says, read from its Markdown and CSV."""

import copy
import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from records import record, run, sweep

RACE = sweep("scale", [1, 10], {"numpy": 4, "mine": 1, "other": 2})


@pytest.fixture
def rows(report):
    def rows(*runs):
        with report(*runs, to="out.csv")[2].open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    return rows


def test_regressions_come_first_and_then_the_fastest(report):
    slower = sweep("scale", [1, 10], {"numpy": 4, "mine": 1, "other": 8})
    status, printed, path = report(run(*RACE), run(*slower))
    assert (status, printed) == (1, "Against 0.json: 2 slower, 4 same.\nWrote out.md.\n")
    text = path.read_text()
    regression = text.index("| wall | 20.0 us | 80.0 us | +300% |")
    assert regression < text.index("| scale | cpu | mine | numpy | 2 of 2 | 4.00x | 4.00x |")
    assert "hardware\\: a processor; host\\: a host; numpy\\: 2\\.0" in text


def test_the_lead_is_over_the_best_rival_of_each_case_and_counts_losses(report):
    won, lost = sweep("k", [1, 2], {"a": 1, "b": 4}), sweep("k", [3], {"a": 2, "b": 9, "c": 1})
    target = sweep("k", [1], {"target": 0.5}, target="a")
    assert (
        "| k | cpu | a | b | 2 of 3 | 2.00x |  |"
        in report(run(*won, *lost, *target))[2].read_text()
    )


@pytest.mark.parametrize(
    "unlike", [{"timer": "native"}, {"dtypes": ["float16"]}, {"cache": "cold"}]
)
def test_rows_timed_in_different_ways_are_not_rivals(report, unlike):
    text = report(run(record(), record(1e-9, implementation="other", **unlike)))[2].read_text()
    assert "Fastest" not in text


def test_each_test_is_shown_as_the_last_run_that_has_it(rows):
    later = sweep("scale", [10], {"mine": 1.01})
    shown = [
        (r["case"], r["implementation"], r["run"], r["verdict"])
        for r in rows(run(*RACE), run(*later))
    ]
    assert shown == [
        *(("scale[n=1]", name, "0.json", "new") for name in ("numpy", "mine", "other")),
        ("scale[n=10]", "mine", "1.json", "same"),
    ]


def test_a_run_that_failed_the_gate_is_no_baseline(report):
    failed = run(record(3e-6))
    failed["kernbench"]["gate"] = "failed"
    failed["benchmarks"][0]["extra_info"]["kernbench_verdict"] = "slower"
    assert report(run(record()), failed, run(record(3e-6)))[:2] == (
        1,
        "Against 0.json: 1 slower.\nWrote out.md.\n",
    )
    status, _, path = report(failed)
    assert (status, "it failed the gate when it ran" in path.read_text()) == (1, True)


def test_other_hardware_is_not_compared(rows):
    (row,) = rows(run(record()), run(record(9e-6), hardware="another"))
    assert (row["verdict"], row["change"], row["hardware"]) == ("not comparable", "", "another")


def test_runs_out_of_order_are_pointed_out(report):
    runs = (run(record(), datetime=day) for day in ("2026-02-01", "2026-01-01"))
    assert "not the order of their dates" in report(*runs)[1]


def plain_row(name, seconds, **fields):
    return {"name": name, "fullname": f"m.py::{name}", "stats": {"median": seconds}, **fields}


def test_plain_benchmarks_are_rivals_only_within_a_group(report):
    grouped = [
        plain_row(f"test_sort[{how}-9]", seconds, group="sorting", params={"how": how, "n": 9})
        for how, seconds in (("quick", 1), ("bubble", 5))
    ]
    alone = [plain_row("test_load[small]", 1), plain_row("test_load[large]", 9)]
    text = report({"benchmarks": grouped + alone})[2].read_text()
    assert "| sorting | cpu | sort quick | sort bubble | 1 of 1 | 5.00x |  |\n\n" in text
    assert "| load\\[param=large\\] | cpu | load | wall | 9.00 s |" in text
    assert "| load | cpu |" not in text


def test_names_stay_text(report, rows):
    name = "=1+1|<b>[x](y)\n\ud800"
    hostile = run(
        record(kernel=name, case=name, implementation=name, warnings=[name]), hardware=name
    )
    (row,) = rows(hostile)
    assert {row[key] for key in ("kernel", "implementation", "hardware")} == {
        "'=1+1|<b>[x](y)\\n\\ud800"
    }
    text = report(hostile)[2].read_text()
    assert "<b>" not in text
    assert text.count("=1+1\\|\\<b\\>\\[x\\]\\(y\\)") == 4


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_run_as_windows_saves_it_gives_the_same_report(rows, encoding):
    saved = json.dumps(run(*RACE), indent=2).replace("\n", "\r\n").encode(encoding)
    assert rows(saved) == rows(run(*RACE))


@pytest.mark.parametrize(
    ("content", "to", "message"),
    [
        (run(), "out.md", "0.json has no rows to report"),
        (json.dumps(run(*RACE)).encode()[:90], "out.md", "0.json is cut short"),
        (run(record(spread="wide")), "out.md", "0.json is damaged"),
        (run(*RACE), "out.pdf", "unknown extension '.pdf'"),
        (run(*RACE), "0.json/out.md", "cannot be made in"),
    ],
)
def test_bad_input_is_one_line_and_no_file(report, content, to, message):
    status, printed, path = report(content, to=to)
    assert (status, message in printed, printed.count("\n"), path.exists()) == (2, True, 1, False)


def test_without_plotly_the_fix_is_named(report, monkeypatch):
    monkeypatch.setattr("kernbench.report.report_files.find_spec", lambda _: None)
    assert "pip install plotly" in report(run(*RACE), to="out.html")[1]


JUNK = st.sampled_from([None, True, -1, 0, 1e308, float("nan"), "x", [], [None], {}, {"a": 1}])


@given(st.sampled_from(sorted(record())), JUNK, st.sampled_from(["out.md", "out.csv"]))
def test_a_damaged_field_never_gives_a_traceback(report, key, junk, to):
    damaged = copy.deepcopy(run(*RACE))
    damaged["benchmarks"][0]["extra_info"]["kernbench"][key] = junk
    status, printed, _ = report(run(*RACE), damaged, to=to)
    assert "Traceback" not in printed
    assert (status == 2) == printed.startswith("kernbench: ")
