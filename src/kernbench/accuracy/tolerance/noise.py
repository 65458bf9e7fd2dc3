"""How far each element moves when the reference is run again and again, shaken."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from kernbench.accuracy.tolerance import pooling, rounding, rows
from kernbench.accuracy.tolerance.shaker import Shaker, Shaking
from kernbench.arrays import compute, frameworks
from kernbench.arrays.compute import Array
from kernbench.arrays.dtypes import Host

Attempt = Callable[[Shaker | None], list[Array] | None]
"""Runs the reference. None where it does not accept what the shaking has made."""

# The runs made by the end of each stage. Most right kernels pass at the first.
_STAGES = (2, 4, 8, 16, 24)
# An element's own noise counts in full from this many runs on. Before, it is too unsteady.
_TRUSTED_RUNS = 16
# An element at a step, as of floor, is missed by a run half the time, or more where the step is
# further off. Runs with errors this much larger all but surely cross it.
_STEP_BITS, _STEP_RUNS = 3, 16
# In such a run smooth elements move 8 times as far as usual; this is 8 deviations of that.
_STEP_DEVIATIONS = 8 * 2**_STEP_BITS
# Its square must stay finite, since infinite noise would excuse anything.
_LARGEST_NOISE = 1e150
_SAMPLED = 1 << 14
# Noise beyond this many eps, of the output as a whole, could be the reference's own randomness.
_SUSPECT_EPS = 8


class RandomReference(Exception):
    """The reference gives other results for the same inputs."""


@dataclass(frozen=True)
class Level:
    """The noise in one output, as standard deviations. Arrays are in the shape of `rows.grid`."""

    by_exponent: Array = None
    """What elements of like magnitude have in common."""
    row_factors: Array = None
    own: Array = None
    steps: Array = None
    """How far an element jumps, where it lies at a step of the function."""
    slope: float = 0.0
    """Of the error against the expected value, over the whole output."""
    row_slopes: Array | float = 0.0
    freedom: float = math.inf
    """How many independent errors the output has. One shared divisor makes it 1."""
    runs: int = 0

    def at(self, span: slice, sizes: Array) -> Array:
        pooled = self.by_exponent[rounding.exponents(sizes)]
        if self.row_factors is not None:
            pooled = pooled * self.row_factors[span]
        return (
            pooled if self.own is None else compute.namespace(sizes).maximum(pooled, self.own[span])
        )


class Noise:
    """Shared by the implementations of a race: runs are made only when one of them needs more."""

    def __init__(self, run: Attempt, expected: list[Array], shaking: Shaking) -> None:
        self._run, self._expected, self._shaking = run, expected, shaking
        self._outputs = {
            index: _Deviations(output)
            for index, output in enumerate(expected)
            if output is not None and compute.size(output)
        }
        self._runs = 0
        self.most_terms = 0.0
        self.adds_equal_terms = False
        self.saw_every_step = True

    def levels(self, index: int) -> Iterator[Level]:
        """Ever better estimates. Early ones err on the low side, so a pass at any is final."""
        for runs in (*_STAGES, _STAGES[-1] + _STEP_RUNS):
            if runs >= self._runs:
                while self._runs < runs:
                    self._run_once()
                yield replace(self._outputs[index].level(), runs=runs)

    def _run_once(self) -> None:
        seeks_steps = self._runs >= _STAGES[-1]
        extra_bits = self._shaking.extra_bits + _STEP_BITS * seeks_steps
        shaker = Shaker(replace(self._shaking, run=self._runs, extra_bits=extra_bits))
        results = self._run(shaker)
        self._runs += 1
        if results is None or not _same_shapes(results, self._expected):
            return
        self.most_terms = max(self.most_terms, shaker.most_terms)
        self.adds_equal_terms |= shaker.adds_equal_terms
        self.saw_every_step &= shaker.saw_every_step
        for index, output in self._outputs.items():
            (output.add_steps if seeks_steps else output.add)(results[index])
        if self._runs == 1:
            self._require_repeatable()
            precision = self._shaking.precision
            is_lone = shaker.is_plain_sum and shaker.saw_every_step and shaker.most_terms > 1
            # Partial sums kept in a narrow type err about as much as shaken inputs would.
            if is_lone and precision.is_narrow and not precision.is_declared:
                self._shaking = replace(self._shaking, keeps_inputs=True)

    def _require_repeatable(self) -> None:
        """Otherwise its randomness would be taken for rounding, and anything would pass."""
        limit = min(0.01, max(1e-4, _SUSPECT_EPS * self._shaking.precision.eps))
        suspects = {i: o for i, o in self._outputs.items() if o.latest_share() > limit}
        again = self._run(None) if suspects else None
        for index, output in suspects.items() if again else ():
            # Atomic sums differ from run to run too, but by float64's rounding only.
            if output.share(again[index]) > 1e-6 * output.latest_share():  # type: ignore[index]
                raise RandomReference


class _Deviations:
    """What the runs so far have done to one output."""

    def __init__(self, expected: Array) -> None:
        self._expected = rows.finite(rows.grid(_inexact(expected)))
        self._xp = compute.namespace(expected)
        self._has_rows = self._expected.shape[1] > 1
        self._is_finite = self._xp.isfinite(rows.grid(expected))
        self._weights = rows.weights(self._expected, rows.typical(self._expected))
        self._powers = rows.along(self._expected, self._weights)
        self._sizes = np.abs(_sample(self._expected))
        self._squares: Array = 0.0
        self._row_slopes: Array = 0.0
        self._slopes: list[float] = []
        self._samples: list[Host] = []
        self._steps: Array = None
        self._level: Level | None = None

    def add(self, result: Array) -> None:
        moved = self._moved(result)
        along = rows.along(moved, self._weights)
        self._slopes.append(float(along.sum()) / (float(self._powers.sum()) or 1))
        if self._has_rows:
            self._row_slopes = self._row_slopes + rows.finite(along / self._powers) ** 2
        squares = abs(moved).clip(0, _LARGEST_NOISE) ** 2
        self._samples.append(_sample(squares))
        self._squares, self._level = self._squares + squares, None

    def add_steps(self, result: Array) -> None:
        level, moved = self.level(), abs(self._moved(result))
        steps = moved * (moved > _STEP_DEVIATIONS * level.at(slice(None), abs(self._expected)))
        self._steps = steps if self._steps is None else self._xp.maximum(self._steps, steps)

    def share(self, result: Array) -> float:
        """How far `result` is from the expected output, as a share of that output's size."""
        return self._share(_sample(abs(self._moved(result)) ** 2))

    def latest_share(self) -> float:
        return self._share(self._samples[-1])

    def level(self) -> Level:
        if self._level is None:
            self._level = self._estimate()
        return replace(self._level, steps=self._steps)

    def _estimate(self) -> Level:
        runs = len(self._samples)
        if not runs:
            return Level(compute.beside(np.zeros(rounding.EXPONENTS), self._expected))
        variances = np.mean(self._samples, axis=0)
        table = compute.beside(pooling.by_exponent(self._sizes, np.sqrt(variances)), self._expected)
        trust = math.sqrt(min(1.0, runs / _TRUSTED_RUNS))
        own = (self._squares / runs) ** 0.5
        level = Level(
            table,
            None,
            own * trust,
            slope=trust * _rms(self._slopes),
            freedom=self._freedom(variances),
        )
        if not self._has_rows:
            return level
        slopes = (self._row_slopes / runs) ** 0.5
        common = float(np.median(_sample(slopes)))
        return replace(
            level,
            row_factors=self._row_factors(own, table),
            row_slopes=(slopes * trust).clip(common, None),
        )

    def _row_factors(self, own: Array, table: Array) -> Array:
        """How much noisier each row is than the usual one, by the geometric mean."""
        ratios = own / table[rounding.exponents(abs(self._expected))]
        counted = (ratios > 0) & (ratios < math.inf)
        logs, counts = rows.finite(self._xp.log(ratios)).sum(1), counted.sum(1)
        usual = float(logs.sum()) / max(1, int(counts.sum()))
        # Eight elements at the usual level steady a row that has few which count.
        return self._xp.exp((logs - usual * compute.as_float64(counts)) / (counts + 8))[:, None]

    def _freedom(self, variances: Host) -> float:
        """From how much the runs differ in their whole error, which varies by 2 / freedom."""
        moved = variances > 0
        if len(self._samples) < _STAGES[1] or not moved.any():
            return math.inf
        energies = [np.mean(sample[moved] / variances[moved]) for sample in self._samples[1:]]
        return 2 / max(float(np.var(energies, ddof=1)), 1e-12)

    def _moved(self, result: Array) -> Array:
        return rows.finite(rows.grid(_inexact(result)) - self._expected) * self._is_finite

    def _share(self, squares: Host) -> float:
        return math.sqrt(float(squares.sum()) / (float(np.square(self._sizes).sum()) or 1))


def _inexact(array: Array) -> Array:
    return (
        array
        if compute.is_complex(array) or "float64" in str(array.dtype)
        else compute.as_float64(array)
    )


def _sample(array: Array) -> Host:
    return frameworks.to_host(compute.spaced(array, _SAMPLED)).copy()


def _rms(values: list[float]) -> float:
    return math.sqrt(sum(value * value for value in values) / len(values))


def _same_shapes(results: list[Array], expected: list[Array]) -> bool:
    return [getattr(r, "shape", None) for r in results] == [
        getattr(e, "shape", None) for e in expected
    ]
