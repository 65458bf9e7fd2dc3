"""`--kernbench-gate` passes only what it has judged."""

import json

import pytest

from kernbench import cli
from kernbench.timing import host_speed

GATE = ("--kernbench-gate", "--benchmark-compare")
SUITE = """
from scripted_times import taking
def test_it(kernbench, tensors):
    kernbench(taking({}), tensors.normal(3), reference=double, {})
"""


def suite(seconds=1e-3, options="", extra=""):
    return SUITE.format(seconds, options) + extra


@pytest.fixture
def baseline(run, pytester):
    run(suite(), "--benchmark-save=base")
    (path,) = pytester.path.glob(".benchmarks/*/*.json")
    return path


def save_after(baseline, name, seconds, **marks):
    """Save a copy of the baseline as the next run, with another time."""
    content = json.loads(baseline.read_text())
    content["benchmarks"][0]["stats"] |= dict.fromkeys(("median", "mean", "min", "max"), seconds)
    content["kernbench"] |= marks
    number = len(list(baseline.parent.iterdir())) + 1
    baseline.with_name(f"{number:04}_{name}.json").write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("name", "marks", "status"),
    [
        ("4caf4b1_20260101_120000", {"gate": "passed"}, 1),
        ("4caf4b1_20260101_120000_uncommited-changes", {}, 1),
        ("main", {"gate": "passed"}, 1),
        ("accepted", {}, 0),
    ],
)
def test_small_steps_add_up_until_a_person_accepts_them(run, baseline, name, marks, status):
    for step in range(1, 31):
        save_after(baseline, name, 1e-3 * 1.025**step, **marks)
    result = run(suite(1e-3 * 1.025**31), *GATE, "--kernbench-verdicts=v.json")
    [verdict] = json.loads(baseline.parents[2].joinpath("v.json").read_text())["verdicts"]
    expected = ("crept", "0001_base.json") if status else ("same", None)
    assert (result.ret, verdict["reason"], verdict["against"]) == (status, *expected)


def test_a_row_that_is_younger_than_the_chosen_run_is_held_to_its_first(run, baseline):
    for step in range(20):
        save_after(baseline, "x_20260101_120000", 1e-3 * 1.025**step, gate="passed")
    baseline.write_text(baseline.read_text().replace("test_it[cpu]", "test_other[cpu]"))
    result = run(suite(1e-3 * 1.025**20), *GATE)
    result.stdout.fnmatch_lines(["*is slower*against 0002_x_*"])


def test_a_damaged_chosen_run_is_not_passed_over(run, baseline):
    save_after(baseline, "x_20260101_120000", 1e-3)
    baseline.write_text("{")
    run(None, *GATE).stderr.fnmatch_lines(["ERROR: *0001_base.json is cut short*"])


def test_an_incomplete_run_is_never_picked(run, baseline):
    save_after(baseline, "killed", 3e-3, incomplete=True)
    assert run(suite(3e-3), *GATE).ret == 1
    assert cli.main(["report", str(baseline.parent), "-o", "r.md"]) == 1


def test_a_rise_by_half_is_measured_again_at_the_baselines_speed(run, baseline, monkeypatch):
    content = json.loads(baseline.read_text())
    content["benchmarks"][0]["extra_info"]["kernbench"]["conditions"]["probe"] = [0.5, 0.5]
    baseline.write_text(json.dumps(content))
    wanted = []
    monkeypatch.setattr(host_speed, "move_to_core_like", lambda *how: wanted.append(how))
    result = run(suite(2e-3), *GATE, "--benchmark-autosave")
    assert (result.ret, wanted, result.run["kernbench"]["gate"]) == (2, [(0.5, True)] * 3, "failed")
    result.stdout.fnmatch_lines(["unresolved *test_it*", "Cannot judge: some rows may be much*"])
    assert run(suite("iter([2e-3, 1e-3])"), *GATE).ret == 0


def test_the_thread_moves_to_a_core_of_the_wanted_speed_and_is_not_pinned(monkeypatch):
    masks, speeds = [{0, 1, 2}], {0: 2.0, 1: 1.0, 2: 3.0}
    monkeypatch.setattr("os.sched_getaffinity", lambda _: masks[-1], raising=False)
    monkeypatch.setattr("os.sched_setaffinity", lambda _, m: masks.append(set(m)), raising=False)
    monkeypatch.setattr(host_speed, "probe", lambda: speeds[min(masks[-1])])
    monkeypatch.setattr(host_speed, "_patience", 1.0)
    host_speed.move_to_fastest_core()
    assert masks[-2:] == [{1}, {0, 1, 2}]
    monkeypatch.setattr("time.sleep", lambda _: speeds.update({2: 5.0}))
    host_speed.move_to_core_like(5.2, may_wait=True)
    assert (masks[-2:], host_speed._patience) == ([{2}, {0, 1, 2}], 0.9)
    host_speed.move_to_core_like(0.1, may_wait=False)
    assert (masks[-2], host_speed._patience) == ({1}, 0.9)
    host_speed.move_to_core_like(0.1, may_wait=True)
    assert (masks[-2], host_speed._patience <= 0) == ({1}, True)


def test_a_dropped_guarantee_needs_an_allowance(run):
    run(suite(options="guarantees='deterministic'"), "--benchmark-save=base")
    result = run(suite(), *GATE)
    assert result.ret == 2
    result.stdout.fnmatch_lines(["*no longer guaranteed to be deterministic*"])


def test_the_gate_notes_calls_that_no_longer_give_the_same_bits(run, baseline):
    wavering = """
        import itertools
        import numpy as np
        def test_it(kernbench, tensors):
            turns = itertools.count()
            def kernel(x):
                return 2 * x * np.float32(1 + next(turns) % 3 * 2**-23)
            kernel.seconds = 1e-3
            kernbench(kernel, tensors.normal(3), reference=double)
    """
    result = run(wavering, *GATE)
    assert result.ret == 0
    result.stdout.fnmatch_lines(["*no longer give the same bits*"])


def test_a_new_exemption_from_the_check_needs_an_allowance(run, baseline):
    result = run(suite(options="canonical=np.sort"), *GATE)
    assert result.ret == 2
    result.stdout.fnmatch_lines(["*now has canonical=*"])


def test_the_gate_runs_checks_despite_benchmark_only(run, baseline):
    wrong = (
        "def test_check(kerncheck, tensors): kerncheck(abs, tensors.normal(9), reference=double)"
    )
    others = "\ndef test_unit(): assert False\n"
    run(suite(extra=wrong + others), "--benchmark-only").assert_outcomes(passed=1, skipped=2)
    result = run(None, "--benchmark-only", *GATE)
    result.assert_outcomes(passed=1, failed=1, skipped=1)
    assert result.ret != 0


def test_less_stress_needs_an_allowance(run, baseline):
    result = run(None, *GATE, "--no-kernbench-stress")
    assert result.ret == 2
    result.stdout.fnmatch_lines(["checked less *", "*no longer stressed with large*"])
    assert run(None, *GATE, "--no-kernbench-stress", "--kernbench-allow=unchecked").ret == 0
    assert run(suite(options="rtol=0.5"), *GATE).ret == 2


@pytest.mark.parametrize(
    "how",
    [
        [],
        pytest.param(["-n1"], marks=pytest.mark.slow),
        pytest.param(["--kernbench-isolate"], marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_a_benchmark_that_is_always_skipped_is_named(run, baseline, pytester, how):
    extra = "def test_never(kernbench): pytest.skip('no data')\ndef test_plain(): pytest.skip()\n"
    result = run(suite(extra=extra), *GATE, *how, subprocess=bool(how))
    assert result.ret == 2
    result.stdout.fnmatch_lines(["skipped *test_never*", "*no data", "Rows: 1 skipped, 1 same."])
    assert cli.main(["compare", str(baseline), "run.json"]) == 2
    assert cli.main(["compare", str(baseline), "run.json", "--allow=skipped"]) == 0


def test_a_test_for_a_device_that_was_not_asked_for_is_not_selected(run, baseline):
    extra = "@pytest.mark.kernbench(devices=['cuda'])\ndef test_gpu(kernbench): pass\n"
    result = run(suite(extra=extra), *GATE)
    result.assert_outcomes(passed=1, skipped=1)
    assert result.ret == 0


@pytest.mark.parametrize(
    ("found", "said"),
    [
        ({"instructions": 9, "cycles": 9, "method": "scripted"}, "the baseline has no counts"),
        ("it works on other threads", "not counted: it works on other threads"),
    ],
)
def test_counts_that_were_asked_for_must_be_compared(run, baseline, monkeypatch, found, said):
    monkeypatch.setattr("kernbench.timing.counting.valgrind.why_unavailable", lambda: None)
    monkeypatch.setattr(
        "kernbench.plugin.workers.counting.Counting.counts_of",
        lambda _, item, rows: {row.name: found for row in rows},
    )
    result = run(None, *GATE, "--kernbench-count")
    assert (result.ret, said in result.stdout.str()) == (2, True)
    assert run(None, *GATE, "--kernbench-count", "--kernbench-allow=uncounted").ret == 0


def test_counts_cannot_be_had_of_plain_rows_or_from_ab(run, monkeypatch, capsys):
    monkeypatch.setattr("kernbench.timing.counting.valgrind.why_unavailable", lambda: None)
    body = """
    @pytest.mark.benchmark(timer=__import__("itertools").count().__next__)
    def test_plain(benchmark):
        benchmark.pedantic(int, rounds=3)
    """
    run(body, "--benchmark-save=base")
    assert [run(None, *GATE, *how).ret for how in ([], ["--kernbench-count"])] == [0, 2]
    assert cli.main(["ab", "a", "b", "--", "--kernbench-count"]) == 2
    assert "ab compares no counts" in capsys.readouterr().err


@pytest.mark.parametrize("tools", ["", "=memcheck"])
def test_ab_refuses_a_sanitizer_that_it_would_not_run(tools, capsys):
    assert cli.main(["ab", "a", "b", "--", f"--kernbench-sanitize{tools}"]) == 2
    assert "ab runs no sanitizer" in capsys.readouterr().err


def test_a_bare_threshold_of_one_is_refused_wherever_it_is_given(run, pytester, capsys):
    advice = "*write a percentage such as '5%'*"
    run(suite(options="threshold=1")).stdout.fnmatch_lines([advice])
    marked = "@pytest.mark.kernbench(kernel='k')\ndef test_case(kernbench, case):\n"
    marked += "    kernbench(abs, 1, reference=None)"
    pytester.makefile(".yaml", suite="k: {axes: {n: [1]}, threshold: 1}")
    run(marked).stderr.fnmatch_lines([advice])
    pytester.makefile(".yaml", suite="k: {axes: {n: [1]}, threshold: 100%}")
    timed = run(marked.replace("abs", "__import__('scripted_times').taking(1e-3)"))
    assert [record["threshold"] for record in timed.records.values()] == [1]
    capsys.readouterr()
    assert cli.main(["compare", "a", "b", "--threshold=1"]) == 2
    assert "write a percentage" in capsys.readouterr().err
    pytester.makepyprojecttoml("[tool.kernbench]\nthreshold = 1")
    run(None).stderr.fnmatch_lines([advice])
