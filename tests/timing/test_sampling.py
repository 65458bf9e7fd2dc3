"""Warm-up and stopping, on a scripted clock."""

import itertools
import random
from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernbench.config.settings import Settings
from kernbench.timing import sampling
from kernbench.timing.sampling import COMPARED_HOST_PACE as HOST_PACE
from kernbench.timing.sampling import Series, is_precise


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


class Scripted:
    """A timer whose kernel takes `script(seconds so far)` for each call."""

    name, calls, made = "scripted", 1, 0

    def __init__(self, clock, script):
        self.clock, self.script = clock, script

    def resize(self, calls, *, exactly=False):
        self.calls = calls

    def take(self, count):
        samples = []
        for _ in range(count):
            samples.append(self.script(self.clock.now))
            self.clock.now += samples[-1] * self.calls
            self.made += self.calls
        return samples


def run(script, estimate=1e-4, **settings):
    clock = Clock()
    series = Series(Scripted(clock, script), estimate)
    sampling.warm_up(series, Settings(**settings), HOST_PACE, clock)
    sampling.sample(series, Settings(**settings), HOST_PACE, clock)
    return series, clock.now


def noisy(seconds, share):
    rng = random.Random(0)
    return lambda _: seconds * rng.uniform(1 - share, 1 + share)


def test_a_steady_kernel_stops_at_the_least_time():
    series, elapsed = run(lambda _: 1e-6)
    assert series.timer.calls == 300
    assert HOST_PACE.least < elapsed < HOST_PACE.warm_up + HOST_PACE.least + 0.006
    assert series.steady


def test_a_noisy_kernel_stops_when_its_budget_is_spent():
    series, _ = run(noisy(1e-4, 0.5))
    assert series.spent == pytest.approx(HOST_PACE.most, abs=0.005)
    assert not is_precise(series.samples)


def test_a_longer_budget_is_used_only_until_the_median_is_precise():
    series, elapsed = run(noisy(1e-4, 0.1), max_time=60)
    assert is_precise(series.samples)
    assert HOST_PACE.most < elapsed < 1


def test_warm_up_lasts_while_times_fall():
    series, _ = run(lambda now: max(5e-3, 20e-3 - 0.1 * now), estimate=0.02)
    assert set(series.samples) == {5e-3}


def test_warm_up_gives_up_on_times_that_never_settle():
    steps = itertools.count()
    series, _ = run(lambda _: 0.04 * 0.95 ** next(steps), estimate=0.04, max_time=0.2)
    assert series.warm_up_calls == 3


def test_a_slow_plateau_that_outlasts_warm_up_is_discarded():
    series, _ = run(lambda now: 3e-4 if now < 0.035 else 1e-4)
    assert median(series.samples) == 1e-4
    assert series.steady


def test_a_kernel_that_slows_down_is_marked_not_trimmed():
    series, _ = run(lambda now: 1e-4 * (1 + 20 * now))
    assert not series.steady
    assert series.samples[0] < 1.2e-4


def test_a_kernel_of_seconds_gets_no_warm_up_and_the_fewest_rounds():
    series, _ = run(lambda _: 3.0, estimate=3.0)
    assert (series.warm_up_calls, series.timer.made) == (0, 5)


def test_a_wrong_estimate_does_not_size_the_samples():
    series, _ = run(lambda _: 1e-7, estimate=0.04)
    assert series.timer.calls == 3000


@given(st.integers(0, 50), st.integers(1, 5000), st.sampled_from([1e-8, 1e-6, 1e-3, 2.0]))
def test_exact_counts(warmup, repeat, seconds):
    series, _ = run(lambda _: seconds, seconds, warmup=warmup, repeat=repeat)
    assert len(series.samples) * series.timer.calls == repeat
    assert series.timer.made == warmup + repeat
