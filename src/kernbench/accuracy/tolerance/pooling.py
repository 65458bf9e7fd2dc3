"""A steady noise level from few runs, by taking together the elements of like magnitude."""

from __future__ import annotations

import numpy as np

from kernbench.accuracy.tolerance import rounding
from kernbench.arrays.dtypes import Host

_FEWEST_IN_CLASS = 8
# Beyond the magnitudes seen, the trend of this many classes is carried on.
_TREND_CLASSES = 4


def by_exponent(sizes: Host, deviations: Host) -> Host:
    """The noise for each of `rounding.exponents`, from a sample of elements and their own noise.

    It is the upper quartile: a few elements at a step of the function do not raise it.
    """
    table = np.zeros(rounding.EXPONENTS)
    exponents = rounding.exponents(sizes)
    order = np.lexsort((deviations, exponents))
    classes, starts, counts = np.unique(exponents[order], return_index=True, return_counts=True)
    levels = deviations[order][starts + 3 * (counts - 1) // 4]
    if classes[0] == 0:
        table[0] = levels[0]
    known = (counts >= _FEWEST_IN_CLASS) & (classes > 0) & (classes < rounding.EXPONENTS - 1)
    if 2 * np.count_nonzero(levels[known]) <= np.count_nonzero(known):
        return table
    known &= levels > 0
    at, logs = classes[known], np.log2(levels[known])
    every = np.arange(1, rounding.EXPONENTS - 1)
    found = np.interp(every, at, logs)
    found += np.minimum(every - at[0], 0) * _trend(at[:_TREND_CLASSES], logs[:_TREND_CLASSES])
    found += np.maximum(every - at[-1], 0) * _trend(at[-_TREND_CLASSES:], logs[-_TREND_CLASSES:])
    table[1:-1] = np.exp2(found.clip(-1000, 500))
    return table


def _trend(classes: Host, logs: Host) -> float:
    """From 0, where noise is the same at any magnitude, to 1, where it is in proportion."""
    if len(classes) < 2:
        return 1.0
    return float(np.clip((logs[-1] - logs[0]) / (classes[-1] - classes[0]), 0, 1))
