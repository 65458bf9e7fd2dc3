"""Beside pytest-subtests and pytest-codspeed."""

import json

import pytest


def test_a_failed_subtest_leaves_no_rows(bench):
    if not hasattr(pytest, "Subtests"):
        pytest.importorskip("pytest_subtests")
    result = bench("""
    def test_it(kernbench, tensors, subtests):
        for name, kernel in {"first": double, "wrong": abs, "last": double}.items():
            with subtests.test(name):
                kernbench(kernel, tensors.normal(9), reference=double, name=name)
    """)
    assert (result.ret, result.rows) == (1, {})


def test_codspeed_times_what_has_been_checked(bench, pytester):
    pytest.importorskip("pytest_codspeed")
    body = """
    @pytest.mark.parametrize("other", [double, abs])
    def test_it(kernbench, tensors, other):
        kernbench({"a": double, "b": other}, tensors.normal(9), reference=double)
    """
    quick = "--codspeed-warmup-time=0", "--codspeed-max-rounds=2", "--codspeed-max-time=0.01"
    bench(body, "--codspeed", *quick, subprocess=True).assert_outcomes(passed=1, failed=1)
    [path] = pytester.path.glob(".codspeed/*.json")
    assert [row["name"][-3:] for row in json.loads(path.read_text())["benchmarks"]] == [
        "[a]",
        "[b]",
    ]


def test_codspeed_empties_the_caches_for_a_cold_row(bench):
    pytest.importorskip("pytest_codspeed")
    body = """
    def test_it(kernbench, tensors, monkeypatch):
        flushes = []
        flusher = lambda device, cache: lambda: flushes.append(cache)
        monkeypatch.setattr("kernbench.timing.cache_flush.flusher", flusher)
        kernbench(double, tensors.normal(9), reference=double, cache="cold")
        assert set(flushes) == {"cold"}
    """
    bench(body, "--codspeed", "--codspeed-warmup-time=0", subprocess=True).assert_outcomes(passed=1)
