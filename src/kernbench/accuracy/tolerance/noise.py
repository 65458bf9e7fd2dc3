"""Estimating an output's noise from runs of the reference that err as a kernel could."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from kernbench.accuracy import limits
from kernbench.accuracy.tolerance import pooling, rounding, rows
from kernbench.arrays import compute, frameworks
from kernbench.arrays.compute import Array
from kernbench.arrays.dtypes import Host

# Its square must stay finite, since infinite noise would excuse anything.
_LARGEST_NOISE = 1e150
_SAMPLED = 1 << 14


@dataclass(frozen=True)
class Noise:
    """The standard deviations of one output's errors. Arrays are in the shape of `rows.grid`."""

    runs: int
    each: Array
    """By each element's own errors, which are few."""
    by_exponent: Array
    """What elements of like magnitude have in common."""
    factors: tuple[Array, Array] | None
    """For the rows and for the columns, if the output has them."""
    slope: float
    """Of the error against the expected value, over the whole output."""
    row_slopes: Host | float
    wobbles: tuple[float, float]
    """The share by which the root mean square of the errors differs from run to run: that of each
    over its own noise, and that of the errors as they are. A shared divisor makes both large."""
    gain: float = 1.0
    """Multiplies all of it."""

    def at(self, span: slice, sizes: Array) -> tuple[Array, Array]:
        """For those rows: the noise that the runs so far vouch for, and the noise as it seems."""
        xp, each = compute.namespace(sizes), self.each[span]
        pooled = self.by_exponent[rounding.exponents(sizes)]
        if self.factors:
            pooled = pooled * self.factors[0][span] * self.factors[1]
        else:
            pooled = xp.minimum(pooled, each * limits.luck(self.runs))
        found = xp.maximum(pooled, each * trust(self.runs)), xp.maximum(pooled, each)
        return found if self.gain == 1 else (found[0] * self.gain, found[1] * self.gain)


def trust(runs: int) -> float:
    """The share of a single estimate that counts. Early ones must be low, as a pass is final."""
    return math.sqrt(min(1.0, runs / limits.MOST_RUNS))


class Deviations:
    """Adds up how far some runs of the reference are from one expected output."""

    def __init__(self, expected: Array) -> None:
        self._expected = rows.grid(rows.inexact(expected))
        self._typical = rows.typical(self._expected)
        self._squares: Array = 0.0
        self._slopes: list[float] = []
        self._row_slopes: list[Host] = []
        self._samples: list[Host] = []

    def moved(self, result: Array) -> Array:
        """`result` less the expected output, with zero where either is not finite."""
        return rows.finite(rows.grid(rows.inexact(result)) - self._expected)

    def add(self, moved: Array) -> None:
        expected = rows.finite(self._expected)
        weights = rows.weights(expected, self._typical)
        along, powers = ((each * weights).real.sum(1) for each in (moved, expected))
        self._slopes.append(float(along.sum()) / (float(powers.sum()) or 1))
        if expected.shape[1] > 1:
            self._row_slopes.append(frameworks.to_host(rows.finite(along / powers)))
        squares = abs(moved).clip(0, _LARGEST_NOISE) ** 2
        self._samples.append(_sample(squares))
        self._squares = self._squares + squares

    def noise(self) -> Noise:
        runs, sizes = len(self._samples), rows.sizes(self._expected)
        variances, each = np.mean(self._samples, axis=0), (self._squares / runs) ** 0.5
        table = compute.beside(pooling.by_exponent(_sample(sizes), np.sqrt(variances)), sizes)
        factors, row_slopes = None, np.zeros(1)
        if self._row_slopes:
            factors = pooling.factors(each / table[rounding.exponents(sizes)], runs)
            by_row = np.sqrt(np.mean(np.square(self._row_slopes), axis=0))
            # The median of few rows is as unsteady as one of them.
            usual = np.median(by_row) * trust(runs * len(by_row))
            row_slopes = np.maximum(by_row * trust(runs), usual)
        slope = trust(runs) * math.sqrt(np.mean(np.square(self._slopes)))
        return Noise(runs, each, table, factors, slope, row_slopes, self._wobbles(variances))

    def _wobbles(self, variances: Host) -> tuple[float, float]:
        # The first run rounds on the hardware's own grid, and so differs from the rest.
        squares = np.array(self._samples[1:]).reshape(-1, variances.size)[:, variances > 0]
        if len(squares) < 3 or not squares.any():
            return 0.0, 0.0
        relative, plain = (
            np.sqrt(s.mean(1)) for s in (squares / variances[variances > 0], squares)
        )
        return relative.std(ddof=1) / relative.mean(), plain.std(ddof=1) / plain.mean()


def _sample(array: Array) -> Host:
    return frameworks.to_host(compute.spaced(array, _SAMPLED)).copy()
