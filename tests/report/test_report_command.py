"""What a report says, read from its Markdown and CSV."""

import copy
import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from records import record, run, sweep

from kernbench import cli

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
    assert (status, printed.splitlines()[0]) == (1, "Against 0.json: 2 slower, 4 same.")
    assert "resolve changes in wall time of about 40" in printed
    text = path.read_text()
    regression = text.index("| wall | 20.0 us | 80.0 us | +300% |")
    assert regression < text.index("| scale | cpu | mine | numpy | 2 of 2 | 4.00x | 4.00x |")
    assert "hardware\\: a processor; host\\: a host; numpy\\: 2\\.0" in text


def test_the_lead_is_over_the_next_fastest_of_each_case_and_counts_losses(report):
    won, lost = sweep("k", [1, 2], {"a": 1, "b": 4}), sweep("k", [3], {"a": 2, "b": 9, "c": 1})
    target = sweep("k", [1], {"target": 0.5}, target="a")
    assert (
        "| k | cpu | a | mostly b | 2 of 3 | 2.00x |  |"
        in report(run(*won, *lost, *target))[2].read_text()
    )


@pytest.mark.parametrize(
    "unlike", [{"name": "backward"}, {"dtypes": ["float16"]}, {"cache": "cold"}]
)
def test_rows_timed_in_different_ways_are_not_raced(report, unlike):
    text = report(run(record(), record(1e-9, implementation="other", **unlike)))[2].read_text()
    assert "Fastest" not in text


def test_a_native_row_can_win_and_wins_are_counted_over_cache_modes(report):
    native = sweep("k", [1], {"a": 1}, timer="native") + sweep("k", [1], {"b": 4})
    cold = sweep("k", [2], {"a": 1, "b": 4}, cache="cold")
    assert "| k | cpu | a | b | 2 of 2 | 4.00x |" in report(run(*native, *cold))[2].read_text()


def test_tests_of_one_name_in_two_files_are_not_raced(report):
    both = run(record(), record(1e-9, implementation="other"))
    both["benchmarks"][1]["extra_info"]["kernbench"]["test"] = "elsewhere.py::test_it"
    assert "Fastest" not in report(both)[2].read_text()


def test_a_row_that_the_gate_was_unsure_of_keeps_its_baseline(report):
    unsure = run(record(1.3e-6))
    unsure["kernbench"]["kept"] = {unsure["benchmarks"][0]["fullname"]: "0.json"}
    assert "0.json: 1 slower" in report(run(record()), unsure, run(record(1.7e-6)))[1]


def test_the_largest_slowdown_comes_first(report):
    before = sweep("k", [1], {"a": 1, "b": 1, "c": 1})
    after = sweep("k", [1], {"a": 0.9, "b": 1.1, "c": 1.2})
    text = report(run(*before), run(*after))[2].read_text()
    assert text.index("| +20% |") < text.index("| +10") < text.index("| -10")


def test_a_test_that_now_fails_is_not_shown_with_its_old_time(report):
    earlier, later = run(*RACE), run(*RACE[:3])
    test = earlier["benchmarks"][3]["extra_info"]["kernbench"]["test"]
    later["kernbench"]["failures"] = {test: "wrong"}
    _, printed, path = report(earlier, later, to="out.csv")
    assert f"{test} failed, and has no time: wrong" in printed
    assert "n=10" not in path.read_text()


def test_each_test_is_shown_as_the_last_run_that_has_it(rows):
    later = sweep("scale", [10], {"mine": 1.01})
    shown = [
        (r["case"], r["implementation"], r["run"], r["verdict"])
        for r in rows(run(*RACE), run(*later))
    ]
    assert shown == [
        *(("scale[n=1]", name, "0.json", "") for name in ("numpy", "mine", "other")),
        ("scale[n=10]", "mine", "1.json", "same"),
    ]


def test_a_run_that_failed_the_gate_is_no_baseline(report):
    failed = run(record(3e-6))
    failed["kernbench"]["gate"] = "failed"
    failed["benchmarks"][0]["extra_info"]["kernbench_verdict"] = "slower"
    status, printed, _ = report(run(record()), failed, run(record(3e-6)))
    assert status == 1
    assert printed.startswith("Against 0.json: 1 slower.\nRuns that failed the gate are no")
    status, _, path = report(failed)
    assert (status, "it failed the gate when it ran" in path.read_text()) == (1, True)


def test_other_hardware_is_not_compared(rows):
    (row,) = rows(run(record()), run(record(9e-6), hardware="another"))
    assert (row["verdict"], row["change"], row["hardware"]) == ("not comparable", "", "another")


def test_runs_out_of_order_are_pointed_out(report):
    runs = (run(record(), datetime=day) for day in ("2026-02-01", "2026-01-01"))
    assert "not the order of their dates" in report(*runs)[1]


def test_dates_are_compared_as_instants(report):
    dates = "2026-01-01T12:00:00+09:00", "2026-01-01T05:00:00+00:00"
    assert "order" not in report(*(run(record(), datetime=date) for date in dates))[1]


def test_a_run_is_neither_taken_twice_nor_overwritten(report, tmp_path, capsys):
    report(run(*RACE))
    saved = (tmp_path / "0.json").read_bytes()
    (tmp_path / "latest.csv").symlink_to("0.json")
    assert cli.main(["report", "0.json", "./0.json", "-o", "r.md"]) == 2
    assert cli.main(["report", "0.json", "-o", "latest.csv"]) == 2
    assert cli.main(["report", "~nobody-here/0.json", "-o", "r.md"]) == 2
    assert cli.main(["report", "0.json", "-o", "r" * 300 + ".md"]) == 2
    assert capsys.readouterr().err.count("\n") == 4
    assert (tmp_path / "0.json").read_bytes() == saved


def plain_row(name, seconds, **fields):
    return {"name": name, "fullname": f"m.py::{name}", "stats": {"median": seconds}, **fields}


def test_plain_benchmarks_are_raced_only_within_a_group(report):
    grouped = [
        plain_row(f"test_sort[{how}-9]", seconds, group="sorting", params={"how": how, "n": 9})
        for how, seconds in (("quick", 1), ("bubble", 5))
    ]
    alone = [plain_row("test_load[small]", 1), plain_row("test_load[large]", 9)]
    text = report({"benchmarks": grouped + alone})[2].read_text()
    assert "| sorting | cpu | sort quick | sort bubble | 1 of 1 | 5.00x |  |\n\n" in text
    assert "| load\\[param=large\\] | cpu | load | wall | 9.00 s |" in text
    assert "| load | cpu |" not in text


def test_plain_rows_of_other_shapes_are_not_raced_and_words_among_samples_are_skipped(report):
    stats = {"median": 1, "data": [1, "... omitted"]}
    shapes = [
        plain_row(f"test_sum[{n}]", n, group="sum", params={"shape": [n, n]}, stats=stats)
        for n in (1, 9)
    ]
    assert "Fastest" not in report({"benchmarks": shapes})[2].read_text()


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
        (b"name,time", "out.md", "0.json is not JSON; give a file from"),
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


def test_a_test_that_was_deleted_is_no_regression(report):
    steady = sweep("add", [1], {"mine": 1})
    history = [run(*steady, *sweep("scale", [1], {"mine": time})) for time in (1, 3)]
    history[1]["kernbench"]["failures"] = {"test_it.py::test_deleted_too": "wrong"}
    status, printed, _ = report(*history, run(*steady))
    assert (status, printed.splitlines()[0]) == (0, "Against 1.json: 1 same.")
    assert "listed without a verdict: 1." in printed
    assert "deleted_too" not in printed


def test_another_devices_run_does_not_hide_a_regression(report):
    history = [run(*sweep("add", [1], {"mine": time})) for time in (1, 3)]
    status, printed, _ = report(*history, run(*sweep("add", [1], {"mine": 1}, device="cuda")))
    assert (status, printed.splitlines()[0]) == (1, "Against 0.json: 1 slower.")


def test_the_headline_has_failures_and_what_was_dropped_and_versions_follow(report):
    old = run(*sweep("add", [1], {"numpy": 4, "mine": 1}), *sweep("mul", [1], {"mine": 1}))
    new = run(*sweep("add", [1], {"numpy": 4}))
    new["kernbench"]["failures"] = {"test_it.py::test_mul[n=1][cpu]": "wrong"}
    new["kernbench"]["environments"]["here"]["versions"]["numpy"] = "2.1"
    _, printed, path = report(old, new)
    assert printed.startswith("1 test failed. Against 0.json: 1 gone, 1 same.")
    assert "Versions have changed: numpy 2.0 to 2.1." in printed
    assert "[mine] | wall | 1.00 us" in path.read_text().replace("\\", "")
