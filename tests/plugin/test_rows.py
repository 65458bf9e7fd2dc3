"""Rows are pytest-benchmark's own, and its options work on them."""

import json
import pstats
import subprocess
import sys
from importlib.util import find_spec

import pytest

import kernbench as kb

MIXED = """
@pytest.mark.parametrize("n", [8, 64])
def test_race(kernbench, tensors, n):
    race = {"numpy": double, "add": lambda x: x + x}
    kernbench(race, tensors.normal(n), reference=double, flops=n)

def test_plain(benchmark):
    benchmark(sum, range(9))

def test_check(kerncheck, tensors):
    kerncheck(double, tensors.normal(3), reference=double)
"""
RACE_ROWS = [f"test_race[{n}-cpu][{name}]" for n in (8, 64) for name in ("numpy", "add")]
SLEEPER = """
def test_it(kernbench):
    kernbench(lambda: time.sleep({}), reference=None)
"""


def test_rows_and_their_records(bench):
    result = bench(MIXED)
    result.assert_outcomes(passed=4)
    assert list(result.rows) == [*RACE_ROWS, "test_plain"]
    row, record = result.rows[RACE_ROWS[3]], result.records[RACE_ROWS[3]]
    assert row["fullname"] == "test_it.py::test_race[64-cpu][add]"
    assert row["params"] == {"n": 64, "device": "cpu", "implementation": "add"}
    assert row["stats"]["median"] == pytest.approx(record["time"])
    assert len(row["stats"]["data"]) == row["stats"]["rounds"] >= 5
    expected = {
        **{"format": 1, "device": "cpu", "implementation": "add", "timer": "wall", "clock": "wall"},
        **{"cache": "warm", "error": 0, "shapes": [[64]], "dtypes": ["float32"], "redrawn": ["x"]},
        **{"bytes": 512, "flops": 64, "kernel": "race", "case": "race[64]"},
    }
    assert {key: record[key] for key in expected} == expected
    assert 5 <= len(record["samples"]["wall"]) <= 64
    environment = result.run["kernbench"]["environments"][record["environment"]]
    assert environment["threads"] == 1
    assert {"hardware", "driver", "tf32"} <= environment.keys()
    assert "numpy" in environment["versions"]
    assert "kernbench" not in json.dumps(result.run["machine_info"])


def test_our_table_stands_in_for_the_wide_one_for_our_rows_only(bench):
    output = bench(MIXED).stdout
    output.fnmatch_lines(
        ["*kernbench: 4 rows*", "*implementation*time*vs numpy*GB/s*error", "race[[]8]"]
    )
    output.fnmatch_lines([" cpu *numpy *s *% *1.00x*", " cpu *add*", "race[[]64]"])
    output.fnmatch_lines(["*benchmark: 1 tests*", "test_plain *"])
    output.no_fnmatch_line("test_race[[]*")


@pytest.mark.parametrize(
    ("option", "heading"),
    [
        ("--benchmark-columns=min,ops", "*benchmark 'race[[]8]': 2 tests*"),
        ("--benchmark-group-by=group", "*benchmark 'race[[]8]': 2 tests*"),
        ("--benchmark-group-by=func", "*benchmark 'test_race': 4 tests*"),
        ("--benchmark-group-by=param:implementation", "*'implementation=add': 2 tests*"),
    ],
)
def test_asking_for_columns_or_grouping_brings_the_wide_table_back(bench, option, heading):
    output = bench(MIXED, option, "-k", "race").stdout
    output.fnmatch_lines([heading])
    output.no_fnmatch_line("*kernbench: 4 rows*")


@pytest.mark.parametrize(
    ("option", "outcomes", "rows"),
    [
        ("--benchmark-only", {"passed": 3, "skipped": 1}, 5),
        ("--benchmark-skip", {"passed": 1, "skipped": 3}, 0),
        ("--benchmark-disable", {"passed": 4}, 0),
    ],
)
def test_only_skip_and_disable(bench, option, outcomes, rows):
    result = bench(MIXED, option)
    result.assert_outcomes(**outcomes)
    assert len(result.rows) == rows


def test_disable_still_checks(bench):
    body = """
    def test_right(kernbench, tensors):
        assert kernbench(double, tensors.normal(3), reference=double).time is None
    def test_wrong(kernbench, tensors):
        kernbench(np.square, tensors.normal(3), reference=double)
    """
    bench(body, "--benchmark-disable").assert_outcomes(passed=1, failed=1)


def test_save_autosave_compare_and_the_compare_command(bench, pytester):
    bench(MIXED, "--benchmark-save=first")
    result = bench(MIXED, "--benchmark-autosave", "--benchmark-compare")
    result.stdout.fnmatch_lines(["*error*vs saved", " cpu *numpy*%"])
    first, _ = sorted(pytester.path.glob(".benchmarks/*/*.json"))
    row = json.loads(first.read_text())["benchmarks"][0]
    assert "data" not in row["stats"]
    assert row["extra_info"]["kernbench"]["samples"]["wall"]
    command = [sys.executable, "-m", "pytest_benchmark", "compare", "0001", "0002"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed.count("test_race[64-cpu][add] (000") == 2


def test_compare_fail_exits_1_without_a_traceback(bench):
    bench(SLEEPER.format(0.0001), "--benchmark-save=base")
    options = "--benchmark-compare", "--benchmark-compare-fail=min:0.02"
    assert bench(None, *options).ret == 0
    result = bench(SLEEPER.format(0.025), *options)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["Performance has regressed: test_it[[]cpu]*'min' has failed*"])
    assert "Traceback" not in result.stdout.str() + result.stderr.str()


def test_compare_fail_without_a_saved_run_stops_before_timing(bench):
    result = bench(MIXED, "--benchmark-compare-fail=min:5%")
    assert (result.ret, result.rows) == (4, {})
    result.stderr.fnmatch_lines(["ERROR: --benchmark-compare-fail has no run to compare with*"])


def test_histogram(bench, pytester):
    # Importing pygal would hide every installed package's entry points from later tests.
    if find_spec("pygal") is None:
        pytest.skip("needs pygal")
    bench(MIXED, "--benchmark-histogram=plot", subprocess=True).assert_outcomes(passed=4)
    names = {path.name for path in pytester.path.glob("*.svg")}
    assert names == {"plot.svg", "plot-race[8].svg", "plot-race[64].svg"}
    assert "test_race[8-cpu][add]" in (pytester.path / "plot-race[8].svg").read_text()


def test_cprofile(bench):
    result = bench(MIXED, "--benchmark-cprofile=tottime", "-k", "race")
    result.stdout.fnmatch_lines(
        ["*cProfile*", "test_it.py::test_race[[]8-cpu][[]numpy]", "*(double)"]
    )
    assert any("double" in f["function_name"] for f in result.rows[RACE_ROWS[0]]["cprofile"])


def test_profile_writes_a_file_for_each_row(bench, pytester):
    result = bench(MIXED, "--kernbench-profile", "-k", "race")
    paths = [pytester.path / record["profile"] for record in result.records.values()]
    assert len(set(paths)) == 4
    assert "double" in {function for _, _, function in pstats.Stats(str(paths[0])).stats}


def test_min_rounds_outlasts_max_time_and_the_marker_overrides_both(bench):
    body = (
        SLEEPER.format(0.003)
        + """
@pytest.mark.benchmark(min_rounds=2, group="mine")
def test_marked(kernbench):
    kernbench(lambda: time.sleep(0.003), reference=None)
"""
    )
    rows = bench(body, "--benchmark-min-rounds=7").rows
    assert [row["stats"]["rounds"] for row in rows.values()] == [7, 2]
    assert rows["test_marked[cpu]"]["group"] == "mine"


def test_a_test_that_fails_keeps_no_row(bench):
    body = """
    def test_later_assert(kernbench, tensors):
        kernbench(double, tensors.normal(3), reference=double)
        assert False

    @pytest.mark.xfail
    def test_expected_failure(kernbench, tensors):
        kernbench(double, tensors.normal(3), reference=double)
        assert False

    @pytest.fixture
    def bad_teardown():
        yield
        raise OSError

    def test_teardown(bad_teardown, kernbench, tensors):
        kernbench(double, tensors.normal(3), reference=double)

    def test_one_wrong_implementation(kernbench, tensors):
        kernbench({"right": double, "wrong": np.square}, tensors.normal(3), reference=double)

    def test_wrong_once_it_has_been_timed(kernbench, tensors):
        calls = []
        def kernel(x):
            calls.append(1)
            return 2 * x + (len(calls) > 600)
        kernbench(kernel, tensors.normal(3), reference=double)

    def test_right(kernbench, tensors):
        kernbench(double, tensors.normal(3), reference=double)
    """
    result = bench(body, "--kernbench-repeat=600")
    result.assert_outcomes(passed=2, failed=3, xfailed=1, errors=1)
    assert list(result.rows) == ["test_right[cpu]"]
    result.stdout.fnmatch_lines(["*after timing: it was right on these same inputs before*"])


def test_the_failure_is_short_and_its_command_reproduces_it(bench, pytester):
    body = """
    @pytest.mark.parametrize("word", ["it's $HOME; `x`"])
    def test_wrong(kernbench, tensors, word):
        kernbench(np.square, tensors.normal(3), reference=double)
    def test_other():
        pass
    """
    lines = bench(body, "--kernbench-seed=7").stdout.lines
    assert not any("kernbench/plugin" in line for line in lines)
    command = next(line for line in lines if "reproduce: " in line).partition("reproduce: ")[2]
    again = subprocess.run(
        f"{sys.executable} -m {command}", shell=True, capture_output=True, text=True
    )
    assert next(line for line in lines if "worst at" in line) in again.stdout
    assert "1 failed in" in again.stdout


def test_ctrl_c_keeps_finished_rows_and_no_partial_one(bench):
    body = """
    def test_first(kernbench, tensors):
        kernbench(double, tensors.normal(3), reference=double)

    def test_interrupted(kernbench):
        import os, signal
        calls = []
        def kernel():
            calls.append(1)
            if len(calls) == 300:
                os.kill(os.getpid(), signal.SIGINT)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        kernbench(lambda: None, reference=None, name="done")
        kernbench({"fine": lambda: None, "stopped": kernel}, reference=None)

    def test_never_reached(kernbench):
        kernbench(lambda: None, reference=None)
    """
    result = bench(body, "--kernbench-repeat=600", subprocess=True)
    assert result.ret == 2
    assert list(result.rows) == ["test_first[cpu]", "test_interrupted[cpu][done]"]
    result.stdout.fnmatch_lines(["*kernbench: 2 rows*", "*done: kernel*unchecked"])


def test_two_calls_need_names(bench):
    body = """
    def test_twice(kernbench):
        kernbench(lambda: None, reference=None)
        kernbench(lambda: None, reference=None)
    """
    bench(body).stdout.fnmatch_lines(["E*already has a row test_twice[[]cpu]; give each call*"])


def test_odd_parameters_give_strict_json_that_is_equal_from_run_to_run(bench):
    body = """
    import enum, functools
    class Thing: pass
    ODD = [
        np.float32(1.5), np.int64(3), np.bool_(True), float("nan"), np.float64("-inf"), 1j,
        np.float32, np.dtype("float16"), double, lambda: 0, functools.partial(double, 1), Thing(),
        {"b", "a", "c"}, {(1, 2): np.nan}, np.ones((2, 3)), enum.IntEnum("Mode", "FAST").FAST,
    ]
    @pytest.mark.parametrize("odd", ODD)
    def test_odd(kernbench, benchmark, odd):
        benchmark.extra_info["mine"] = odd
        kernbench(lambda: None, reference=None)
    """
    runs = [bench(body, subprocess=True).rows for _ in range(2)]
    first, second = (
        {n: (r["params"], r["extra_info"]["mine"]) for n, r in run.items()} for run in runs
    )
    assert first == second
    assert [params["odd"] for params, _ in first.values()] == [
        *(1.5, 3, True, "nan", "-inf", "1j", "float32", "float16", "double", "<lambda>"),
        *(["double", 1, {}], "<test_it.Thing object>", ["a", "b", "c"], {"[1, 2]": "nan"}),
        *("float64 array of shape (2, 3)", "Mode.FAST"),
    ]


def test_the_result_and_the_forwarded_names(bench):
    body = """
    def test_it(kernbench, tensors):
        assert kernbench.Kernel is kb.Kernel and kernbench.AccuracyError is kb.AccuracyError
        x, k = tensors.normal(3), kb.Kernel("twice", double)
        k.implementation("slow", priority=1)(lambda x: time.sleep(0.02) or 2 * x)
        k.implementation("numpy")(double)
        k.implementation("refuses", when=lambda x: x.size > 3, priority=2)(np.square)
        result = kernbench(k, x)
        assert list(result) == ["slow", "numpy", "target"]
        assert result.time == result.wall == result["target"].time >= 0.02
        assert (result.output == 2 * x).all() and result.error == 0
    """
    result = bench(body)
    result.assert_outcomes(passed=1)
    assert result.records["test_it[cpu][target]"]["target"] == "slow"
    result.stdout.fnmatch_lines(["*target=slow*", "*target is not the fastest: numpy is*"])


def test_a_budget_fails_the_test_but_keeps_its_row(bench):
    body = """
    @pytest.mark.parametrize("budget", ["1ms", 10])
    def test_it(kernbench, budget):
        kernbench(lambda: time.sleep(0.002), reference=None, budget=budget)
    """
    result = bench(body)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*takes * ms, over its budget of 1.00 ms*"])
    assert len(result.rows) == 2


def test_a_row_says_when_nothing_could_be_redrawn(bench):
    body = """
    def test_it(kernbench, tensors):
        kernbench(double, tensors.arange(4), reference=double)
    """
    bench(body).stdout.fnmatch_lines(["*a cached result would have passed*"])


def test_a_huge_parameter_is_saved_shortened(bench, pytester):
    result = bench("""
    @pytest.mark.parametrize("numbers", [list(range(99_999))])
    @pytest.mark.parametrize("text", ["a" * 2_000_000 + end for end in "bc"])
    def test_it(kernbench, text, numbers):
        kernbench(lambda: None, reference=None)
    """)
    assert (pytester.path / "run.json").stat().st_size < 100_000
    assert len({row["params"]["text"] for row in result.rows.values()}) == 2


@pytest.mark.kernbench(devices=["cuda"])
def test_a_memory_budget(kerncheck, tensors):
    x, options = tensors.normal(1 << 20), {"reference": lambda x: -x}
    kerncheck(lambda x: -x, x, memory_budget="12MB", **options)
    with pytest.raises(AssertionError, match="over its memory_budget of 12.0 MB"):  # noqa: RUF043
        kerncheck(lambda x: -x.repeat(8)[::8], x, memory_budget="12MB", **options)


def test_a_warning_of_a_check_names_the_tests_own_line(kerncheck, tensors):
    with pytest.warns(kb.CheckWarning, match="cached result") as seen:
        kerncheck(lambda x: x + x, tensors.full(4, 1), reference=lambda x: 2 * x)
    assert [warning.filename for warning in seen] == [__file__]


@pytest.mark.parametrize("stress", [None, False])
def test_a_memory_budget_that_cannot_be_measured_is_named(stress):
    x = kb.Tensors.on("cpu").normal(9)
    options = {"reference": lambda x: -x, "memory_budget": 1, "stress": stress}
    with pytest.warns(kb.CheckWarning, match="memory_budget= was not enforced"):
        kb.check(lambda x: -x, x, **options)
    assert str(kb.bench(lambda x: -x, x, repeat=1, **options)).count("was not enforced") == 1
