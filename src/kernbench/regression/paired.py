"""For `kernbench ab`: from blocks in several pairs of processes to a change and its interval.

Changes are log ratios, head over base.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median, stdev

from kernbench.support.stats import STUDENTS_T, median_error

Placement = Sequence[tuple[Sequence[float], Sequence[float]]]
"""The rounds on one set of buffers, each with the base's samples and the head's."""

FEWEST_PAIRS, MOST_PAIRS = 3, 7
# Two processes with the same code differ by about this, however long they are timed.
_BETWEEN_PROCESSES = 0.005


@dataclass(frozen=True)
class Estimate:
    change: float
    error: float
    """One standard error."""

    def is_clear_of(self, limit: float) -> bool:
        return abs(abs(self.change) - limit) > 2.5 * self.error


def typical(placements: Sequence[Placement]) -> Estimate:
    """Estimate the change by each block's fastest sample, which interruptions do not touch."""
    return _across(
        [median(math.log(min(head) / min(base)) for base, head in rounds) for rounds in placements]
    )


def average(placements: Sequence[Placement]) -> Estimate:
    """Estimate the change by total time, which sees a slowdown that only some calls have."""
    totals = (
        [fmean(s for block in side for s in block) for side in zip(*rounds, strict=True)]
        for rounds in placements
    )
    return _across([math.log(head / base) for base, head in totals])


def is_measured_enough(typical: Estimate, average: Estimate, limit: float) -> bool:
    """Whether more placements in this pair of processes would change what happens next."""
    sharp = typical.error < limit / 6 or typical.change - 4 * typical.error > 2 * limit
    return sharp and average.is_clear_of(limit)


def is_settled(typicals: Sequence[Estimate], averages: Sequence[Estimate], limit: float) -> bool:
    """Whether these pairs of processes are enough for a verdict."""
    (change, noise), (on_average, average_noise) = combined(typicals), combined(averages)
    if len(typicals) < FEWEST_PAIRS:
        # A pair of processes has a bias of its own, so half the limit is reason to look again.
        quiet = -limit < change < limit / 2 - _error_of_mean(typicals) / 2
        return quiet and on_average < limit
    if len(typicals) >= MOST_PAIRS or change > max(noise, limit + 2 * _error_of_mean(typicals)):
        return True
    decided = Estimate(change, _error_of_mean(typicals)).is_clear_of(limit)
    return decided and not limit < abs(change) <= noise and not limit < on_average <= average_noise


def combined(pairs: Sequence[Estimate]) -> tuple[float, float]:
    """The change over all pairs of processes, and half its 95% interval."""
    change = median(pair.change for pair in pairs)
    if len(pairs) < FEWEST_PAIRS:
        # Too few to call anything a change: the interval reaches zero.
        return change, max(2 * _error_of_mean(pairs), abs(change))
    return change, STUDENTS_T[len(pairs) - 1] * _error_of_mean(pairs)


def _error_of_mean(pairs: Sequence[Estimate]) -> float:
    expected = math.hypot(median(pair.error for pair in pairs), _BETWEEN_PROCESSES)
    seen = stdev(pair.change for pair in pairs) if len(pairs) > 1 else 0
    return max(expected, seen) / math.sqrt(len(pairs))


def _across(changes: Sequence[float]) -> Estimate:
    """The median of `changes`, with its standard error."""
    middle = median(changes)
    return Estimate(middle, median_error(median(abs(c - middle) for c in changes), len(changes)))
