"""A race must not name a winner, or a baseline, that its rows do not bear out."""

import re
import time

import numpy as np
import pytest
from formulas import double

import kernbench as kb

BRIEF = {"max_time": 0.002}


def slowly(x):
    time.sleep(0.05)
    return 2 * x


def triple(x):
    return 3 * x


def scaled(x, gain):
    return gain * x


@pytest.fixture
def x():
    return kb.Tensors.on("cpu").normal(100)


def test_a_single_round_still_names_a_far_faster_one_and_says_that_it_is_short(x):
    result = kb.bench({"slow": slowly, "fast": double}, x, reference=double, repeat=1, warmup=1)
    assert result.best == "fast"
    assert "fewer than 3 rounds" in str(result)


def test_rows_say_when_the_baseline_has_failed(x):
    race = {"a": double, "b": double, "prod": triple}
    result = kb.bench(race, x, reference=double, baseline="prod", on_error="record", **BRIEF)
    assert "the baseline prod failed, so the speed-up is against a" in str(result)


def test_kwargs_may_not_override_a_configuration(x):
    with pytest.raises(kb.UsageError, match="would override gain"):
        kb.bench(kb.configs(scaled, gain=[2, 3]), x, reference=scaled, kwargs={"gain": 2})


def test_checked_rows_have_their_configurations(x):
    result = kb.check(kb.configs(scaled, gain=[2, 3]), x, reference=double, on_error="record")
    assert [(r["name"], r["device"], r["gain"], r["status"]) for r in result.rows] == [
        ("scaled[cpu][gain=2]", "cpu", 2, "ok"),
        ("scaled[cpu][gain=3]", "cpu", 3, "wrong"),
    ]


def test_an_unchecked_kernel_that_changes_its_input_is_pointed_out(x):
    result = kb.bench({"copy": np.sort, "own": lambda a: a.sort()}, x, reference=None, **BRIEF)
    # On a busy machine another warning may come first.
    [number] = re.findall(r"!(\d) it changes its input", str(result))
    assert re.search(rf"own ![\d,]*{number}", str(result))


def test_a_jax_row_does_not_claim_one_thread(x):
    jnp = pytest.importorskip("jax.numpy")
    result = kb.bench(lambda x: jnp.asarray(x) * 2, x, reference=double, **BRIEF)
    assert "JAX keeps its own threads" in str(result)


def test_one_with_a_wrong_gradient_is_never_the_best():
    pytest.importorskip("torch")
    x = kb.Tensors.on("cpu").using("torch").normal(100)
    race = {"right": slowly, "flat": lambda x: x + x.detach()}
    keywords = {"passes": ("forward", "backward"), "on_error": "record", "repeat": 3, "warmup": 1}
    result = kb.bench(race, x, reference=kb.Implementation(double, "torch"), **keywords)
    assert (result.best, result["flat"].status) == ("right", "wrong")
    assert "but it failed in 1 case(s)" in " ".join(str(result).split())
