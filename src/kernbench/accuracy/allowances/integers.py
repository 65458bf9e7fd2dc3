"""Judging an integer result, such as an argmax or a quantised value, which has no tolerance."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from kernbench.accuracy import limits
from kernbench.accuracy.allowances import nonfinite, ties
from kernbench.accuracy.evidence import Evidence
from kernbench.accuracy.tolerance import bounds
from kernbench.accuracy.tolerance.shaker import Shaker, Shaking
from kernbench.arrays import frameworks
from kernbench.arrays.dtypes import Host
from kernbench.tensors.variations import NAN


class IntegerJudgement:
    """An element may be any value that the reference gives when it rounds or breaks ties otherwise.

    It may not lie between two of those: index 1 is no compromise of 0 and 3.
    """

    def __init__(self, evidence: Evidence, index: int, got: Host, shaking: Shaking) -> None:
        self.evidence, self.index, self.got = evidence, index, got
        self.expected, self._shaking = frameworks.to_host(evidence.expected[index]), shaking
        gap = bounds.errors(got, self.expected)[1]
        self.wrong: Host = np.array(gap > 0)
        self.repeated: Host = np.zeros(got.shape, bool)
        """The indices that have come before in their row, where the reference's never do."""
        self.grounds: set[str] = set()
        self.unjudged: Counter[str] = Counter()
        self._excused = np.zeros(got.shape, bool)
        has_floats = evidence.reference.arguments.floats or evidence.reference.framework != "numpy"
        if self.wrong.any() and has_floats:
            self._explain()
        self.largest_error = float(np.max(gap, where=~self._excused, initial=0))

    def _explain(self) -> None:
        evidence, stress, got = self.evidence, self.evidence.reference.arguments.stress, self.got
        evidence.require_repeatable()
        # The axes along which it may be a sort or a top-k, whose indices do not repeat.
        is_long = (axis for axis in reversed(range(got.ndim)) if got.shape[axis] > 1)
        axes = [
            a for a in is_long if got.dtype.kind in "iu" and not _repeats(self.expected, a).any()
        ]
        for axis in (axis for axis in axes if self.wrong.any()):
            self._admit("ties", ties.picks_equal_keys(evidence, self.index, got, axis))
        if self._is_beyond_cap():
            self._shaking = replace(self._shaking, precision=self._shaking.precision.accumulator)
        varied = self._admit_alternatives(breaks_inputs=bool(axes))
        is_planted = stress and stress.kind == "nonfinite" and got.dtype != bool
        # What NaN and inf are cast to, and where NaN sorts, differs between libraries.
        if stress and is_planted and (stress.variation is NAN or got.itemsize < 4):
            depends = nonfinite.depends_on_planted(evidence, self.index)
            self._excuse("beside inf or NaN", frameworks.to_host(depends))
        if self.wrong.any() and (own := evidence.as_written()):
            alike = frameworks.to_host(own.arrays[self.index]) == got
            self._excuse("that the reference itself loses in its dtypes", alike)
        if axes and stress and self.wrong.any() and not self._follows_nudges(axes[0]):
            self._excuse("among ties", varied & (got >= min(0, self.expected.min())))
        if axes and not any(_repeats(each, axes[0]).any() for each in self._tries_so_far()):
            self.repeated = _repeats(got, axes[0]) & ~self._excused

    def _is_beyond_cap(self) -> bool:
        """Whether it is off far more often than a reference that chooses its own dtypes is."""
        evidence, precision = self.evidence, self._shaking.precision
        is_due = precision.is_narrow and not precision.is_declared and self.wrong.any()
        if not (is_due and evidence.own_dtypes() and (own := evidence.as_written())):
            return False
        off = np.count_nonzero(frameworks.to_host(own.arrays[self.index]) != self.expected)
        return bool(self.wrong.sum() > limits.CAP * (off + 1))

    def _admit(self, ground: str, valid: Host) -> None:
        self.grounds |= {ground} if (self.wrong & valid).any() else set()
        self.wrong &= ~valid

    def _excuse(self, cause: str, free: Host) -> None:
        if count := int((self.wrong & free).sum()):
            self.unjudged[cause], self._excused = count, self._excused | (self.wrong & free)
            self.wrong &= ~free

    def _admit_alternatives(self, breaks_inputs: bool) -> Host:
        """Gives the elements that any of the tries has changed."""
        varied, eps = np.zeros(self.got.shape, bool), self._shaking.precision.accumulator.eps
        unlucky = max(limits.MOST_UNLUCKY, self.wrong.size * limits.UNJUDGED_SHARE)
        for attempt in range(limits.INTEGER_TRIES):
            left = self.wrong.sum()
            if not left or (attempt == limits.FIRST_TRIES and left > unlucky):
                break
            other = self._try(attempt, breaks_inputs)
            # Large integers, as from x * 1e9, move by many steps, and so have values between.
            moved = bounds.errors(other, self.expected)[1]
            is_dense = moved <= limits.DENSE_EPS * eps * np.abs(self.expected.astype(np.float64))
            is_near = is_dense & (bounds.errors(self.got, self.expected)[1] <= moved)
            self._admit("shaking", is_near | (self.got == other))
            varied |= moved > 0
        return varied

    def _try(self, attempt: int, breaks_inputs: bool) -> Host:
        tries, evidence = self._tries(), self.evidence
        if attempt == len(tries):
            reference = evidence.reference
            if breaks_inputs and attempt:
                directions = ties.at_random(reference, reference.arguments.floats, attempt)
                reference = ties.nudged(reference, directions)
            shaking = replace(self._shaking, run=attempt, breaks_ties=True)
            results = evidence.runs.shaken(Shaker(shaking), reference)
            result = self.expected if results is None else frameworks.to_host(results[self.index])
            at = np.flatnonzero(result != self.expected)
            tries.append((at, result.reshape(-1)[at]))
        other = self.expected.copy()
        np.put(other, *tries[attempt])
        return other

    def _tries(self) -> list[tuple[Host, Host]]:
        """The elements in which each shaken run so far differs, and their values."""
        return self.evidence.once(("tries", self.index, self._shaking), list)

    def _tries_so_far(self) -> list[Host]:
        return [self._try(attempt, True) for attempt in range(len(self._tries()))]

    def _follows_nudges(self, axis: int) -> bool:
        """Whether the keys are an input's own, so that every right answer could be confirmed."""
        other = self._try(1, True)
        confirmed = ties.picks_equal_keys(self.evidence, self.index, other, axis)
        return bool(confirmed[other != self.expected].all())


def _repeats(values: Host, axis: int) -> Host:
    """True for each value that has come before along the axis."""
    order = np.argsort(values, axis, kind="stable")
    ordered, found = np.take_along_axis(values, order, axis), np.zeros(values.shape, bool)
    np.put_along_axis(found, np.delete(order, 0, axis), np.diff(ordered, axis=axis) == 0, axis)
    return found
