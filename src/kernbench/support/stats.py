"""Medians and their uncertainty, for sampling, races and the gates."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import median, quantiles, stdev

STUDENTS_T = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57, 6: 2.45}
"""Student's t at 97.5%, by degrees of freedom."""
_FEWEST_FOR_P99 = 100


def median_interval(values: Sequence[float]) -> tuple[float, float, float]:
    """The median of `values`, and the low and high ends of its 95% interval.

    From 8 values on it is the sign test's interval, which assumes nothing of the noise. Fewer are
    too few for that, and get Student's.
    """
    ordered = sorted(values)
    count, middle = len(ordered), median(ordered)
    if count < 2:
        return middle, -math.inf, math.inf
    if count - 1 in STUDENTS_T:
        half = STUDENTS_T[count - 1] * stdev(ordered) / math.sqrt(count)
        return middle, middle - half, middle + half
    rank = (count - 1) / 2 - 0.98 * math.sqrt(count)
    below, share = int(rank), rank % 1
    low = ordered[below] + share * (ordered[below + 1] - ordered[below])
    return middle, low, ordered[-1 - below] + share * (ordered[-2 - below] - ordered[-1 - below])


def median_error(deviation: float, count: float) -> float:
    """The standard error of a median of `count` values, from their median absolute `deviation`."""
    return 1.2533 * 1.4826 * deviation / math.sqrt(count)


def paired_change(base: Sequence[float], head: Sequence[float]) -> tuple[float, float, float]:
    """The `median_interval` of log(head / base), over the rounds that both took part in."""
    return median_interval([math.log(h / b) for b, h in zip(base, head, strict=False)])


def spread(samples: Sequence[float]) -> float:
    """Half the interquartile range, as a fraction of the median."""
    if len(samples) < 2:
        return 0.0
    low, _, high = quantiles(samples, method="inclusive")
    return (high - low) / 2 / median(samples)


def p99(calls: Sequence[float]) -> float | None:
    """The time that 99% of these single calls kept within, if there are enough to tell."""
    if len(calls) < _FEWEST_FOR_P99:
        return None
    return sorted(calls)[-(-99 * len(calls) // 100) - 1]
