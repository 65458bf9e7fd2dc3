"""A steady noise from few errors, by taking together those of like magnitude, row or column."""

from __future__ import annotations

import math

import numpy as np

from kernbench.accuracy import limits
from kernbench.accuracy.tolerance import rounding, rows
from kernbench.arrays import compute
from kernbench.arrays.compute import Array
from kernbench.arrays.dtypes import Host


def by_exponent(sizes: Host, deviations: Host) -> Host:
    """The noise for each of `rounding.exponents`, from a sample of elements and their own noise.

    Beyond the magnitudes in the sample, the trend of its nearer half is carried on.
    """
    table = np.zeros(rounding.EXPONENTS)
    exponents = rounding.exponents(sizes)
    order = np.lexsort((deviations, exponents))
    classes, starts, counts = np.unique(exponents[order], return_index=True, return_counts=True)
    levels = deviations[order][starts + ((counts - 1) * (1 - limits.NOISIEST_SHARE)).astype(int)]
    if classes[0] == 0:
        table[0] = levels[0]
    known = (counts >= limits.FEWEST_POOLED) & (classes > 0) & (classes < rounding.EXPONENTS - 1)
    if 2 * np.count_nonzero(levels[known]) <= np.count_nonzero(known):
        return table
    known &= levels > 0
    at, logs = classes[known], np.log2(levels[known])
    every, middle = np.arange(1, rounding.EXPONENTS - 1), len(at) // 2
    downwards = _trend(at[: middle + 1], logs[: middle + 1])
    found = np.interp(every, at, logs) + np.minimum(every - at[0], 0) * downwards
    found += np.maximum(every - at[-1], 0) * _trend(at[middle:], logs[middle:])
    table[1:-1] = np.exp2(found.clip(-1000, 500))
    # Noise that does not shrink with the value reaches the zeros too, as behind a relu.
    table[0] = max(table[0], 2 ** logs[0] * (downwards < 0.5))
    return table


def factors(ratios: Array, runs: int) -> tuple[Array, Array]:
    """How much noisier each row and each column is than the usual one, by the geometric mean.

    `ratios` has each element's noise over that of its magnitude.
    """
    xp = compute.namespace(ratios)
    counted, logs = (ratios > 0) & (ratios < math.inf), rows.finite(xp.log(ratios))
    logs -= compute.as_float64(counted) * (float(logs.sum()) / max(1, int(counted.sum())))
    found = []
    for axis in (1, 0):
        counts = compute.as_float64(counted.sum(axis))
        means = logs.sum(axis) / counts.clip(1, None)
        # The logarithm of one error scatters by about 1. What that explains is no difference.
        chance = limits.ROW_DEVIATIONS / (counts * runs) ** 0.5
        means = xp.sign(means) * (abs(means) - chance).clip(0, None)
        found.append(xp.exp(means) * (counts > 0) if axis else xp.exp(means))
        logs = logs - (means[:, None] if axis else means) * counted
    return found[0][:, None], found[1]


def _trend(classes: Host, logs: Host) -> float:
    """From 0, where noise is the same at any magnitude, to 1, where it is in proportion."""
    if len(classes) < 2:
        return 1.0
    return float(np.clip((logs[-1] - logs[0]) / (classes[-1] - classes[0]), 0, 1))
