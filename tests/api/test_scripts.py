"""`kb.bench` and `kb.check`, as a script calls them."""

import contextlib
import gc
import io
import itertools
import json
import tracemalloc

import numpy as np
import pytest
from formulas import double

import kernbench as kb
from kernbench import cli

BRIEF = {"max_time": 0.002}


def triple(x):
    return 3 * x


def broken(x):
    raise ZeroDivisionError("no luck")


@pytest.fixture
def x():
    return kb.Tensors.on("cpu").normal(100)


@pytest.fixture
def recorded(x):
    race = {"off": triple, "right": double, "<b>broken": broken}
    return kb.bench(race, x, reference=double, on_error="record", **BRIEF)


def test_a_script_gets_the_values_that_a_test_gets(tensors, device):
    ours = kb.Tensors.on(device.name).normal(8)
    np.testing.assert_array_equal(device.to_host(ours), device.to_host(tensors.normal(8)))
    assert (
        device.to_host(kb.Tensors.on(device.name, seed=1).normal(8)) != device.to_host(ours)
    ).all()


def test_the_device_is_that_of_the_arguments(device):
    for x in (kb.Tensors.on(device.name).normal(100), device.xp.ones(100, "float32")):
        (row,) = kb.bench(double, x, reference=double, **BRIEF).rows
        assert (row["device"], row["clock"] == "wall") == (device.name, device.name == "cpu")


def test_inputs_are_drawn_again(x):
    first = 2 * x
    with pytest.raises(kb.AccuracyError, match="is it cached") as caught:
        kb.check(lambda x: first, x, reference=double)
    assert caught.value.draw == 1


def test_a_refusal_has_fields(x):
    def one_off(x):
        second = 2 * x
        second[7] += 1
        return x, second

    with pytest.raises(kb.AccuracyError) as caught:
        kb.check(one_off, x, reference=lambda x: (x, 2 * x))
    error = caught.value
    assert (error.implementation, error.output, error.draw) == ("one_off", 1, 0)
    assert (error.wrong_count, error.worst_index) == (1, (7,))
    assert (error.got, error.expected) == pytest.approx((2 * x[7] + 1, 2 * x[7]))
    assert "pytest" not in str(error)


@pytest.mark.parametrize(
    ("first", "kind"), [(triple, kb.AccuracyError), (broken, ZeroDivisionError)]
)
def test_a_race_names_all_that_fail(x, first, kind):
    race = {"a": first, "b": double, "c": broken, "d": triple}
    with pytest.raises(kind, match="3 of 4 implementations failed") as caught:
        kb.bench(race, x, reference=double, **BRIEF)
    assert "c (raised): ZeroDivisionError: no luck" in str(caught.value)
    assert "d (wrong): 100 of 100" in str(caught.value)
    assert " b (" not in str(caught.value)


def test_recorded_failures_have_a_status_and_no_time(recorded):
    assert [recorded[name].status for name in recorded] == ["wrong", "ok", "raised"]
    assert [row["time"] is None for row in recorded.rows] == [True, False, True]
    assert recorded.best == "right"
    assert list(map(type, recorded.failed.values())) == [kb.AccuracyError, ZeroDivisionError]
    assert json.loads(json.dumps(recorded.rows))[2]["cause"] == "ZeroDivisionError: no luck"


def test_the_text_and_the_html_show_them(recorded):
    assert "ZeroDivisionError: no luck" in str(recorded)
    assert "&lt;b&gt;broken" in recorded._repr_html_()
    assert "<b>" not in recorded._repr_html_()


def test_recording_fails_when_none_is_left(x):
    with pytest.raises(kb.AccuracyError, match="2 of 2"):
        kb.bench({"a": triple, "b": broken}, x, reference=double, on_error="record")


def test_an_error_of_the_reference_is_nobodys_status(x):
    with pytest.raises(Exception, match="no luck") as caught:
        kb.bench({"a": double, "b": double}, x, reference=broken, on_error="record")
    assert "implementations failed" not in str(caught.value)


@pytest.mark.parametrize("damage", ["input", "guard"])
def test_a_failure_leaves_nothing_for_the_next(x, damage):
    def vandal(x):
        np.lib.stride_tricks.as_strided(x, (101,))[100 if damage == "guard" else 0] = 5
        return 2 * x

    before = x.copy()
    result = kb.check({"vandal": vandal, "next": double}, x, reference=double, on_error="record")
    assert list(result.failed) == ["vandal"]
    np.testing.assert_array_equal(x, before)


def test_one_that_raises_while_it_is_timed_drops_out(x):
    calls = itertools.count()

    def tiring(x):
        return broken(x) if next(calls) > 400 else 2 * x

    race = {"tiring": tiring, "steady": double}
    result = kb.bench(race, x, reference=double, on_error="record", repeat=600)
    assert (result.status, result.time, result.best) == ("raised", None, "steady")


def test_configurations_are_named_and_become_columns(x):
    race = kb.configs(lambda x, gain, time: gain * x, gain=[2, 3], time="a")
    result = kb.bench(race, x, reference=double, on_error="record", **BRIEF)
    assert list(result) == ["gain=2-time=a", "gain=3-time=a"]
    assert [(row["gain"], row["time_"], row["status"]) for row in result.rows] == [
        (2, "a", "ok"),
        (3, "a", "wrong"),
    ]


def test_a_saved_result_can_be_compared_and_reported(x, recorded, tmp_path):
    old, new, sheet = (str(tmp_path / name) for name in ("old.json", "new.json", "rows.csv"))
    kb.bench({"off": double, "right": double}, x, reference=double, **BRIEF).save(old)
    recorded.save(new)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert cli.main(["compare", old, new, "--allow=gone", "--threshold=9000%"]) == 1
        assert cli.main(["report", old, new, "-o", sheet, "--threshold=9000%"]) == 1
    assert "Regressed: 1 failed" in printed.getvalue()
    assert "raised,ZeroDivisionError: no luck" in (tmp_path / "rows.csv").read_text()


def test_a_check_has_no_times(x, tmp_path):
    result = kb.check(double, x, reference=double)
    said = "double: right, with an error of 0, under stress: large, tiny, offset, flat"
    assert (result.best, str(result).splitlines()[0]) == (None, said)
    with pytest.raises(kb.UsageError, match="no times to save"):
        result.save(tmp_path / "run.json")


def test_a_budget_binds_a_script_too(x, monkeypatch):
    monkeypatch.setattr("kernbench.engine.remeasuring._PAUSES", ())
    with pytest.raises(AssertionError, match="over its budget"):
        kb.bench(double, x, reference=double, budget=1e-12, **BRIEF)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"timer": "trace"}, "needs a CUDA device; pass timer='auto'"),
        ({"transfers": True}, r"kb.Tensors.on\('cuda'\)"),
        ({"thread": 2}, "did you mean 'threads'"),
        ({"threads": 0}, "threads= is 0"),
        ({"seed": 1}, "kb.Tensors.on"),
    ],
)
def test_messages_fit_a_script(x, keywords, message):
    with pytest.raises(kb.UsageError, match=message) as caught:
        kb.bench(double, x, reference=double, **keywords)
    assert not [word for word in ("pytest", "--kernbench") if word in str(caught.value)]


def test_a_compiled_module_can_be_the_kernel():
    torch = pytest.importorskip("torch")
    x = kb.Tensors.on("cpu").using("torch").normal(100)
    compiled = torch.compile(torch.nn.Tanh(), backend="eager")
    assert kb.check(compiled, x, reference=np.tanh).status == "ok"


@pytest.mark.slow
def test_a_long_loop_keeps_its_memory_flat():
    make = kb.Tensors.on("cpu")

    def held_after(calls):
        for _ in range(calls):
            kb.bench(double, make.normal(64), reference=double, warmup=0, repeat=1)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = held_after(200), held_after(1000)
    finally:
        tracemalloc.stop()
    assert late - early < 50_000
