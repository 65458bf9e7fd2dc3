"""Medians and their uncertainty, against known values and seeded noise."""

import math
import random
from statistics import median, stdev

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernbench.support import stats

TIMES = st.lists(st.floats(1e-9, 1e3), min_size=2, max_size=60)
NOISES = {
    "normal": lambda rng: rng.gauss(0, 1),
    "skewed": lambda rng: rng.expovariate(1) - math.log(2),
    "heavy-tailed": lambda rng: math.tan(math.pi * (rng.random() - 0.5)),
}


def test_known_intervals():
    assert stats.median_interval([7]) == (7, -math.inf, math.inf)
    assert stats.median_interval([3, 1, 2]) == pytest.approx((2, -0.483, 4.483), abs=1e-3)
    # The exact sign test gives 40 to 61.
    assert stats.median_interval(range(1, 101)) == pytest.approx((50.5, 40.7, 60.3))


@pytest.mark.parametrize(
    ("noise", "count"),
    [
        *((noise, count) for noise in NOISES for count in (8, 12, 30, 200)),
        ("normal", 3),
        ("normal", 7),
    ],
)
def test_the_interval_holds_the_true_median_about_95_times_in_100(noise, count):
    rng = random.Random(count)
    found = (stats.median_interval([NOISES[noise](rng) for _ in range(count)]) for _ in range(1500))
    assert 0.9 <= sum(low <= 0 <= high for _, low, high in found) / 1500 <= 0.985


@given(TIMES, st.randoms())
def test_the_interval_holds_the_median_whatever_the_order(values, rng):
    middle, low, high = found = stats.median_interval(values)
    assert low <= middle == median(values) <= high
    assert stats.median_interval(rng.sample(values, len(values))) == found


@given(TIMES, st.sampled_from([0.25, 1024]))
def test_a_change_of_unit_scales_the_interval_and_leaves_the_spread(values, factor):
    scaled = [factor * value for value in values]
    expected = [factor * end for end in stats.median_interval(values)]
    assert stats.median_interval(scaled) == pytest.approx(expected)
    assert stats.spread(scaled) == pytest.approx(stats.spread(values))


@given(st.lists(st.floats(1, 2), min_size=12, max_size=60))
def test_one_interruption_cannot_stretch_the_interval(values):
    assert stats.median_interval([*values, 1e6])[2] <= max(values)


@given(TIMES, TIMES)
def test_swapping_the_sides_mirrors_a_change(base, head):
    middle, low, high = stats.paired_change(base, head)
    assert stats.paired_change(head, base) == pytest.approx((-middle, -high, -low), abs=1e-9)


@given(TIMES)
def test_what_both_sides_meet_cancels_and_unpaired_rounds_are_left_out(base):
    head = [2 * time for time in base] + [1e9]
    assert stats.paired_change(base, head) == pytest.approx([math.log(2)] * 3)


def test_the_standard_error_is_the_scatter_of_medians():
    rng = random.Random(0)
    medians = [median(rng.gauss(0, 3) for _ in range(101)) for _ in range(1500)]
    assert stats.median_error(0.6745 * 3, 101) == pytest.approx(stdev(medians), rel=0.05)


def test_known_spreads_and_tails():
    assert (stats.spread([5]), stats.spread([8, 9, 10, 11, 12])) == (0, 0.1)
    assert [stats.p99(range(1, count + 1)) for count in (99, 100, 101, 1000)] == [
        None,
        99,
        100,
        990,
    ]
