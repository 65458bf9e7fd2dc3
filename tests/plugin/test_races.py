"""Speed-ups, ties and the end of the table. Times are dictated, so verdicts are certain."""

import pytest

from kernbench.plugin.output.progress import time_left

RACE = """
from scripted_times import taking

def test_it(kernbench, tensors):
    race = {{"slow": taking(4e-4), "old": taking(2e-4), "new": taking(1.998e-4), "broken": abs}}
    result = kernbench(race, tensors.normal(9), reference=double, on_error="record", {})
    speedups = [result[name].speedup for name in race]
    print("SEEN", result.best, result.ties, *(each and round(each, 2) for each in speedups))
    low, high = result["slow"].interval
    assert low <= result["slow"].speedup <= high
"""


@pytest.mark.parametrize(
    ("options", "seen"),
    [
        ("", "new ['old'] 1.0 2.0 2.0 None"),
        ("baseline='old'", "old ['new'] 0.5 1.0 1.0 None"),
        ("baseline='broken'", "new ['old'] 1.0 2.0 2.0 None"),
    ],
)
def test_speed_ups_and_ties(bench, options, seen):
    result = bench(RACE.format(options), "-p", "scripted_times", "-s", "--kernbench-report=r.md")
    result.assert_outcomes(passed=1)
    assert f"SEEN {seen}" in result.stdout.str()
    result.stdout.fnmatch_lines(["*implementation* vs *", "Fastest:", "  it on cpu: * ties with *"])
    [new] = (line for line in result.outlines if line.split()[:2] == ["cpu", "new"])
    assert (" tie " in new) == ("old" in options)


def test_an_unknown_baseline(bench):
    bench(RACE.format("baseline='olde'")).stdout.fnmatch_lines(["*did you mean 'old'*"])


def test_a_warning_is_explained_once(bench):
    result = bench("""
    @pytest.mark.parametrize("n", range(1, 6))
    def test_it(kernbench, n):
        kernbench(double, np.ones(n), reference=double)
    """)
    printed = result.stdout.str()
    assert printed.count("no input comes from a random draw") == 1
    assert printed.count(" double !") == 5


def test_a_row_beyond_the_ceiling_is_implausible(bench, monkeypatch):
    measured = []
    monkeypatch.setattr("kernbench.timing.ceilings.store._known", {})
    monkeypatch.setattr("kernbench.timing.ceilings.store._doubted", {})
    monkeypatch.setenv("KERNBENCH_CACHE_DIR", "ceilings")
    monkeypatch.setattr(
        "kernbench.timing.ceilings.cpu.measure",
        lambda *_: (measured.append(1), (1e9, {"float32": 10.0 ** (7 + 2 * len(measured))}))[1],
    )
    body = """
    from scripted_times import taking

    @pytest.mark.parametrize("flops", [5e6, 5e9])
    def test_it(kernbench, tensors, flops):
        kernbench(taking(1e-4), tensors.normal(9), reference=double, flops=flops)
    """
    mended, beyond = bench(body, "-p", "scripted_times").records.values()
    assert len(measured) == 2
    assert (mended["roofline"]["fraction"], mended["warnings"]) == (pytest.approx(0.5), [])
    assert beyond["warnings"][0].startswith("implausible")


def test_progress_counts_the_tests_before_the_first_benchmark(bench, monkeypatch):
    monkeypatch.setattr("kernbench.plugin.output.progress._SECONDS_BETWEEN", 0)
    body = """
    @pytest.mark.parametrize("n", range(5))
    def test_plain(n): pass
    @pytest.mark.parametrize("n", range(3))
    def test_timed(kernbench, n): kernbench(int, reference=None)
    """
    bench(body, "-q").stdout.fnmatch_lines(["kernbench: 7 of 8 tests done*"])


def test_the_time_left():
    assert time_left(6, 10, 30) == "kernbench: 10 of 40 tests done, about 3 min left"
