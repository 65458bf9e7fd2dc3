"""Paired rounds and their intervals, on a simulated machine with drift and slow spells."""

import math
import random

import pytest

from kernbench.config.settings import Settings
from kernbench.regression import paired
from kernbench.support.stats import paired_change
from kernbench.timing import racing
from kernbench.timing.racing import HOST_RACE_PACE
from kernbench.timing.sampling import Series
from kernbench.timing.timer import TimerUnfit


class Machine:
    """Its speed drifts, it has spells at half speed, and it is now and then interrupted."""

    def __init__(self, seed, jitter=0.03):
        self.rng, self.jitter = random.Random(seed), jitter
        self.now, self.drift, self.is_slow, self.cached = 0.0, 0.0, False, None

    def run(self, seconds):
        self.drift += self.rng.gauss(0, 0.005)
        self.is_slow ^= self.rng.random() < 0.03
        factor = math.exp(self.drift + self.rng.gauss(0, self.jitter)) * (1 + self.is_slow)
        took = seconds * factor * (3 if self.rng.random() < 0.03 else 1)
        self.now += took
        return took


class Simulated:
    name, calls, made = "simulated", 1, 0

    def __init__(self, machine, seconds, refill=0.0):
        self.machine, self.seconds, self.refill = machine, seconds, refill

    def warm_caches(self, calls):
        if self.seconds:
            self.take(calls)

    def take(self, count):
        if self.seconds is None:
            raise TimerUnfit("no good")
        extra = self.refill * (self.machine.cached is not self)
        self.machine.cached, self.made = self, self.made + count
        return [self.machine.run(self.seconds + extra * (i == 0)) for i in range(count)]


def race(machine, *timers, **settings):
    series = [Series(timer, timer.seconds or 1e-3) for timer in timers]
    racing.sample(series, Settings(**settings), HOST_RACE_PACE, lambda: machine.now, series[0])
    return series


@pytest.fixture(autouse=True)
def seeded_order(monkeypatch):
    order = random.Random(0)
    monkeypatch.setattr(racing, "random", type("", (), {"Random": lambda: order}))


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [3e-4, 0.02, 1.0])
@pytest.mark.parametrize("ratio", [1, 1.05])
def test_the_interval_of_a_race_covers_the_truth_about_95_times_in_100(seconds, ratio):
    covered = 0
    for seed in range(300):
        machine = Machine(seed)
        base, head = race(machine, Simulated(machine, seconds), Simulated(machine, seconds * ratio))
        _, low, high = paired_change(base.rounds, head.rounds)
        covered += low <= math.log(ratio) <= high
    assert 0.91 <= covered / 300 <= 0.99


@pytest.mark.parametrize("pairs", [3, 5, 7])
@pytest.mark.parametrize("bias", [0.005, 0.03])
def test_the_interval_of_ab_covers_the_truth_about_95_times_in_100(pairs, bias):
    """Each pair of processes has a `bias` of its own."""

    def estimate(machine):
        head = 1.05 * math.exp(machine.rng.gauss(0, bias))
        rounds = ([[machine.run(t) for _ in range(3)] for t in (1, head)] for _ in range(32))
        return paired.typical([[next(rounds) for _ in range(4)] for _ in range(8)])

    found = [
        paired.combined([estimate(Machine(f"{s} {p}")) for p in range(pairs)]) for s in range(200)
    ]
    covered = sum(abs(change - math.log(1.05)) <= half for change, half in found) / 200
    assert covered >= 0.89
    assert sorted(half for _, half in found)[100] < 3 * (bias + 0.005)


def test_each_is_timed_warm_although_the_other_empties_the_cache():
    machine = Machine(0, jitter=0)
    base, head = race(machine, Simulated(machine, 4e-4), Simulated(machine, 4e-4, refill=4e-4))
    assert paired_change(base.rounds, head.rounds)[0] == pytest.approx(0, abs=0.01)


def test_a_far_slower_one_drops_out_and_the_others_race_on():
    machine = Machine(0)
    *fast, slow = race(machine, *(Simulated(machine, seconds) for seconds in (3e-4, 3e-4, 2.0)))
    assert slow.timer.made == 5
    assert min(len(series.rounds) for series in fast) > 30


def test_exact_counts():
    machine = Machine(0)
    found = race(machine, Simulated(machine, 1e-4), Simulated(machine, 1e-3), warmup=0, repeat=50)
    assert [series.timer.made for series in found] == [50, 50]


def test_an_unfit_timer_stops_only_its_own_implementation():
    machine = Machine(0)
    found = race(machine, Simulated(machine, None), Simulated(machine, 1e-4))
    assert [(str(s.unfit), bool(s.samples)) for s in found] == [("no good", False), ("None", True)]
    assert found[0].unfit.__traceback__ is None


@pytest.mark.parametrize(("repeat", "rounds"), [(1, 1), (10, 10), (25, 13), (1200, 100)])
def test_an_exact_number_of_short_calls_is_spread_over_many_rounds(repeat, rounds):
    machine = Machine(0)
    for series in race(machine, Simulated(machine, 1e-6), Simulated(machine, 1e-6), repeat=repeat):
        assert (len(series.samples), len(series.rounds)) == (repeat, rounds)
