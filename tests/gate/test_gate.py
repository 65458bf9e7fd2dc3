"""`--kernbench-gate`, end to end, on scripted times."""

import csv
import json
from xml.etree import ElementTree

import pytest
from added_device import SLATE

from kernbench import cli

GATE = ("--kernbench-gate", "--benchmark-compare")


def suite(first=1e-3, second=1e-3, name="test_first", options=""):
    return f"""
    from scripted_times import taking
    def {name}(kernbench, tensors):
        kernbench(taking({first}), tensors.normal(3), reference=double, {options})
    def test_second(kernbench, tensors):
        kernbench(taking({second}), tensors.normal(3), reference=double)
    """


@pytest.fixture
def baseline(run, pytester):
    run(suite(), "--benchmark-save=base")
    (path,) = pytester.path.glob(".benchmarks/*/*.json")
    return path


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def test_a_regression_is_a_failed_test_everywhere(run, baseline, pytester, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(pytester.makefile(".md", summary="earlier")))
    files = [f"--kernbench-verdicts=out/v.{kind}" for kind in ("json", "csv", "md")]
    result = run(suite(first=3e-3), *GATE, "--junit-xml=junit.xml", *files)
    assert result.ret == 1
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(
        [
            "*test_first[[]cpu] is slower: wall time went from 1.00 ms to 3.00 ms, +200%*",
            "slower *test_first*+200%*to*",
            "Regressed: 1 slower, 1 same.",
            "FAILED test_it.py::test_first*",
        ]
    )
    assert not any(word in result.stdout.str() for word in ("Traceback", "def test_"))
    (failure,) = ElementTree.parse(pytester.path / "junit.xml").iter("failure")
    assert "is slower" in failure.text
    assert result.run["kernbench"]["gate"] == "failed"
    assert result.rows["test_first[cpu]"]["extra_info"]["kernbench_verdict"] == "slower"
    verdicts = json.loads((pytester.path / "out/v.json").read_text())["verdicts"]
    assert [(v["verdict"], round(v["change"], 6)) for v in verdicts] == [("slower", 2), ("same", 0)]
    assert len(list(csv.DictReader((pytester.path / "out/v.csv").read_text().splitlines()))) == 2
    summary = (pytester.path / "summary.md").read_text()
    assert summary.startswith("earlier\n")
    assert (pytester.path / "out/v.md").read_text() in summary


def test_faster_and_unsure_pass_with_a_word(run, baseline):
    result = run(suite(first=0.3e-3, second=1.1e-3), *GATE)
    assert (result.ret, result.run["kernbench"]["gate"]) == (0, "passed")
    result.stdout.fnmatch_lines(
        [
            "Passed: 1 faster.",
            "No large slowdown, but not resolved: 1 unsure.",
            "*resolve changes*40*",
            "Warning*kernbench ab*",
            "*but first*",
        ]
    )


def test_a_suspect_is_measured_again_before_it_fails(run, baseline):
    result = run(suite(first="iter([3e-3, 3e-3, 1e-3])"), *GATE)
    assert (result.ret, result.records["test_first[cpu]"]["time"]) == (0, 1e-3)


def test_thresholds_a_rows_own_comes_first(run, baseline):
    assert run(suite(first=2e-3), *GATE, "--kernbench-threshold=150%").ret == 0
    assert (
        run(suite(first=2e-3, options="threshold=0.5"), *GATE, "--kernbench-threshold=150%").ret
        == 1
    )


def test_earlier_runs_of_a_quiet_machine_sharpen_the_gate(run, baseline):
    assert run(suite(first=1.2e-3), *GATE).ret == 0
    for number in range(2, 12):
        baseline.with_name(f"{number:04}_again.json").write_bytes(baseline.read_bytes())
    assert run(suite(first=1.2e-3), *GATE).ret == 1


def test_a_renamed_benchmark_cannot_be_judged(run, baseline):
    renamed = suite(first=3e-3, name="test_renamed")
    result = run(renamed, *GATE, "--benchmark-autosave")
    assert result.ret == 2
    result.stdout.fnmatch_lines(["gone *test_first*", "new *test_renamed*", "*some rows are gone*"])
    assert run(renamed, *GATE).ret == 2
    assert run(renamed, *GATE, "--kernbench-allow=gone").ret == 0
    result = run(renamed, *GATE, "--kernbench-allow=gone", "-k", "renamed")
    assert result.ret == 2
    result.stdout.fnmatch_lines(["*nothing was compared*"])


@pytest.mark.parametrize(
    "how", [["-k", "first"], ["test_it.py::test_first"], ["--deselect=test_it.py::test_second"]]
)
def test_a_deselected_row_is_not_gone(run, baseline, how):
    assert run(None, *how, *GATE).ret == 0


def test_a_skipped_test_or_a_deleted_file_is_gone(run, baseline, pytester):
    assert run(suite(second="pytest.skip()"), *GATE).ret == 2
    pytester.makepyfile(test_other="def test_it(): pass")
    (pytester.path / "test_it.py").unlink()
    result = run(None, *GATE)
    assert result.ret == 2
    result.stdout.fnmatch_lines(["Cannot judge: *pass --kernbench-allow=gone).", "Rows: 2 gone."])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--benchmark-disable"], "nothing to judge under --benchmark-disable"),
        (["--benchmark-skip"], "nothing to judge under --benchmark-skip"),
        (["--benchmark-compare=7"], "'7' is neither a file nor a run saved in"),
        (["--benchmark-storage=elsewhere"], "holds no run that can be a baseline"),
        (["--benchmark-compare-fail=min:5%"], "use --kernbench-threshold"),
        (["--kernbench-threshold=5"], "write a percentage such as '5%'"),
        (["--kernbench-threshold=1"], "write a percentage such as '5%'"),
        (["--kernbench-allow=gon"], "did you mean 'gone'"),
        (["--kernbench-verdicts=v.txt"], "unknown extension '.txt'"),
    ],
)
def test_refusals_come_before_the_suite(run, baseline, options, message):
    result = run(suite(first=3e-3), *GATE, *options)
    assert (result.ret, result.rows) == (4, {})
    assert message in result.stderr.str()


def test_the_gate_needs_a_baseline_named(run, baseline):
    run(None, "--kernbench-gate").stderr.fnmatch_lines(["*add --benchmark-compare*"])


def test_no_benchmark_ran(run, baseline):
    assert run(suite() + "\n    def test_plain(): pass", *GATE, "-k", "plain").ret == 2


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "is empty"),
        (lambda text: text[:900], "is cut short"),
        (lambda text: text.replace('"median": 0.001', '"median": NaN'), "the median of * is nan"),
        (lambda text: '{"benchmarks": []}', "has no rows"),
    ],
)
def test_a_bad_baseline_is_never_passed_over_for_an_older_one(run, baseline, damage, message):
    baseline.with_name("0002_bad.json").write_text(damage(baseline.read_text()))
    result = run(suite(first=3e-3), *GATE)
    assert (result.ret, result.rows) == (4, {})
    result.stderr.fnmatch_lines([f"ERROR: *0002_bad.json*{message}*"])


def test_a_retry_does_not_take_the_regressed_run_as_its_baseline(run, baseline):
    assert [run(suite(first=3e-3), *GATE, "--benchmark-autosave").ret for _ in "12"] == [1, 1]
    assert run(None, "--kernbench-gate", "--benchmark-compare=2").ret == 0


def test_a_partial_run_does_not_hide_the_other_rows(run, baseline):
    assert run(suite(first=3e-3), *GATE, "--benchmark-autosave", "-k", "second").ret == 0
    assert run(None, *GATE).ret == 1


@pytest.mark.parametrize(
    ("option", "difference"),
    [
        ("--kernbench-threads=2", "threads was 1, is 2"),
        ("--kernbench-cache=cold", "cache was warm"),
    ],
)
def test_another_method_is_not_comparable(run, baseline, option, difference):
    result = run(None, *GATE, option)
    assert result.ret == 2
    assert difference in result.stdout.str()
    assert run(None, *GATE, option, "--kernbench-allow=mismatch").ret == 0


def test_other_hardware_differs_but_another_host_name_does_not(run, baseline):
    edit(baseline, lambda saved: saved["machine_info"].update(node="x", cpu={"hz_actual": [1, 0]}))
    result = run(None, *GATE)
    result.assert_outcomes(passed=2, warnings=0)
    assert result.ret == 0
    edit(
        baseline,
        lambda s: [e.update(hardware="Z80") for e in s["kernbench"]["environments"].values()],
    )
    run(None, *GATE).stdout.fnmatch_lines(["*hardware was Z80, is *", "Rows: 2 not comparable."])


def test_plain_benchmarks_are_gated_too(run):
    body = """
    import itertools
    @pytest.mark.benchmark(timer=itertools.count(0, {}).__next__)
    def test_plain(benchmark):
        benchmark.pedantic(int, rounds=3)
    """
    run(body.format(1.0), "--benchmark-save=base")
    assert [run(body.format(seconds), *GATE).ret for seconds in (1.0, 3.0)] == [0, 1]


@pytest.mark.slow
def test_under_xdist(run, baseline):
    result = run(
        suite(first=3e-3), *GATE, "-n2", "--benchmark-only", "--benchmark-autosave", subprocess=True
    )
    assert result.ret == 1
    result.assert_outcomes(passed=1, failed=1)
    assert (len(result.rows), result.run["kernbench"]["gate"]) == (2, "failed")
    assert len(list(baseline.parent.iterdir())) == 2
    assert run(suite(), *GATE, "-n2", "-k", "first", subprocess=True).ret == 0
    assert run(suite(name="test_renamed"), *GATE, "-n2", subprocess=True).ret == 2


@pytest.mark.parametrize("option", ["--benchmark-json=.benchmarks/kept.json", "--benchmark-save=x"])
def test_a_kill_while_saving_harms_no_earlier_file(run, baseline, pytester, option):
    kept = pytester.path / ".benchmarks/kept.json"
    kept.write_bytes(baseline.read_bytes())
    pytester.makeconftest("import os; os.fsync = lambda _: os.kill(os.getpid(), 9)")
    assert (
        pytester.runpytest_subprocess("-p", "scripted_times", "--kernbench-device=cpu", option).ret
        == -9
    )
    assert kept.read_bytes() == baseline.read_bytes()
    assert list(baseline.parent.glob("*.json")) == [baseline]


def test_steps_within_the_noise_do_not_add_up_under_autosave(run, baseline):
    steps = (run(suite(first=s), *GATE, "--benchmark-autosave").ret for s in (1.3e-3, 1.69e-3))
    assert list(steps) == [0, 1]


def test_an_unsure_row_keeps_a_baseline_from_before_a_partial_run(run, baseline):
    run(suite(), "-k", "second", "--benchmark-save=part")
    for _ in range(2):
        result = run(suite(first=1.2e-3), *GATE, "--benchmark-autosave")
        result.stdout.fnmatch_lines(["Passed: 1 same.", "*not resolved: 1 unsure."])


def test_a_time_that_counts_speak_for_does_not_hold_the_baseline_back(run, monkeypatch):
    def counted(instructions, seconds, *options):
        figures = {"misses": 0, "last_level_misses": 0, "functions": {}, "method": "scripted"}
        figures |= {"instructions": instructions, "cycles": instructions}
        monkeypatch.setattr(
            "kernbench.plugin.workers.counting.Counting.counts_of",
            lambda _, item, rows: {row.name: figures for row in rows},
        )
        return run(suite(seconds, seconds), "--kernbench-count", "--benchmark-autosave", *options)

    monkeypatch.setattr("kernbench.timing.counting.valgrind.why_unavailable", lambda: None)
    counted(800_000, 1.2e-3)
    assert counted(650_000, 1e-3, *GATE).ret == 0
    assert counted(800_000, 1.2e-3, *GATE).ret == 1


def test_rows_are_gone_on_a_device_with_capitals(run, pytester):
    pytester.makeconftest(SLATE.replace('"slate"', '"Slate"'))
    run(suite(), "--benchmark-save=base", device="Slate")
    assert run(suite(name="left_out"), *GATE, device="Slate").ret == 2


def test_a_baseline_from_a_slow_spell_is_replaced(run, baseline):
    def slow_spell(content):
        for row in content["benchmarks"]:
            row["extra_info"]["kernbench"]["conditions"]["probe"] = [1.3, 1.3]

    edit(baseline, slow_spell)
    run(None, *GATE, "--benchmark-autosave").stdout.fnmatch_lines(["*not resolved: 2 unsure."])
    run(None, *GATE).stdout.fnmatch_lines(["Passed: 2 same."])


def test_a_rename_is_seen_after_a_partial_run_or_with_files_named(run, baseline, pytester):
    assert run(None, *GATE, "--benchmark-autosave", "-k", "second").ret == 0
    assert run(suite(name="test_renamed"), *GATE, "--kernbench-level=quick").ret == 2
    pytester.makepyfile(test_kept="")
    (pytester.path / "test_it.py").rename(pytester.path / "test_moved.py")
    result = run(None, "test_moved.py", "test_kept.py", *GATE)
    result.stdout.fnmatch_lines(["Rows: 2 gone, 2 new."])


def test_a_slowdown_of_only_some_calls(run, baseline):
    spiky = "__import__('itertools').cycle([1e-3, 1e-3, 1e-3, 9e-3]).__next__"
    result = run(suite(first=spiky), *GATE, "--benchmark-min-rounds=40")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*some calls are slow*"])


@pytest.mark.parametrize(
    "marks", [{"incomplete": True}, {"failures": {"test_it.py::test_first[cpu]": ""}}]
)
def test_a_row_that_the_baseline_lost_is_not_new(run, baseline, marks):
    content = json.loads(baseline.read_text())
    del content["benchmarks"][0]
    content["kernbench"] |= marks
    baseline.write_text(json.dumps(content))
    assert run(suite(first=3e-3), "--kernbench-gate", "--benchmark-compare=1").ret == 2


def test_the_latest_time_is_saved_and_not_the_best(run, baseline):
    slower = run(suite(first="iter([3e-3, 2e-3, 4e-3, 5e-3])"), *GATE)
    lucky = run(suite(first="iter([1e-4, 1e-3])"), *GATE)
    assert [each.records["test_first[cpu]"]["time"] for each in (slower, lucky)] == [5e-3, 1e-3]


def test_files_that_were_left_out_are_not_gone(run, baseline, pytester):
    pytester.makepyfile(
        test_other="def test_other(kernbench): assert not __import__('os').path.exists('no')"
    )
    content = baseline.read_text()
    baseline.write_text(content.replace("test_it.py::test_second", "test_other.py::test_gone"))
    assert run(None, *GATE).ret == 2
    assert run(None, *GATE, "--ignore-glob=*_oth*").ret == 0
    assert run(suite(first=3e-3), *GATE).ret == 1
    assert run(suite(), *GATE, "--lf").ret == 0


def test_a_bracket_in_a_folders_name_does_not_hide_a_deleted_test(run, pytester):
    test = "def test_{}(kernbench): kernbench(taking(1e-3), np.ones(3), reference=None)\n"
    kept = "import numpy as np\nfrom scripted_times import taking\n" + test.format("deselected")
    file = pytester.mkdir("v[1]") / "test_inner.py"
    file.write_text(kept + test.format("deleted"))
    assert run(suite(), "--benchmark-save=base").ret == 0
    file.write_text(kept)
    run(None, *GATE, "-k", "not deselected").stdout.fnmatch_lines(["Rows: 1 gone, 2 same."])


def test_changed_versions_and_memory_are_named(run, baseline, capsys):
    new, old = json.loads(baseline.read_text()), json.loads(baseline.read_text())
    for environment in old["kernbench"]["environments"].values():
        environment["versions"]["numpy"] = "1.0"
    for content, name, peak in ((old, "old.json", 1e8), (new, "new.json", 2e8)):
        content["benchmarks"][0]["extra_info"]["kernbench"]["peak_memory"] = peak
        baseline.with_name(name).write_text(json.dumps(content))
    assert (
        cli.main(["compare", *(str(baseline.with_name(n)) for n in ("old.json", "new.json"))]) == 0
    )
    printed = capsys.readouterr().out
    assert "Versions have changed: numpy 1.0 to" in printed
    assert "peak device memory grew from 100 MB to 200 MB" in printed


def test_a_mean_does_not_fail_a_row_that_waited_for_its_core(run, baseline):
    content, paths = json.loads(baseline.read_text()), []
    for waited in (0.0, 0.5):
        row = content["benchmarks"][0]
        row["stats"]["mean"], row["extra_info"]["kernbench"]["conditions"]["cpu_wait"] = (
            9e-3,
            waited,
        )
        paths.append(baseline.with_name(f"{waited}.json"))
        paths[-1].write_text(json.dumps(content))
    assert [cli.main(["compare", str(baseline), str(path)]) for path in paths] == [1, 0]


def test_a_storage_folder_is_exported_whole(run, baseline, pytester):
    run(suite(), "--benchmark-save=later")
    assert cli.main(["report", str(pytester.path / ".benchmarks"), "-o", "history.csv"]) == 0
    with (pytester.path / "history.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert (len(rows), len({row["date"] for row in rows})) == (4, 2)
