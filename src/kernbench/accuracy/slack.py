"""How far an honest kernel may be from the reference, found by running the reference again.

Every step costs a run and can only raise the slack, so a caller stops as soon as it is enough.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kernbench.accuracy import activations, emulation, perturbation, summation
from kernbench.accuracy.compare import distance, largest_finite
from kernbench.accuracy.reference import Reference, Variation
from kernbench.arrays import chunks
from kernbench.arrays.dtypes import Host
from kernbench.arrays.precision import Precision

# One try can leave an output almost unmoved by chance; among millions of outputs, several can.
_TRIES = 20
_TRIES_BEFORE_SUMMATION = 4
_EXPONENTS = 2048


class Slack:
    def __init__(self, reference: Reference, expected: list[Host], precision: Precision) -> None:
        self._reference = reference
        self._expected = expected
        self._precision = precision
        self._kind = np.float64 if precision.mantissa_bits > 23 else np.float32
        self.amounts = [np.zeros(output.size, self._kind) for output in expected]
        self.terms = [1.0] * len(expected)
        self.total_own_error = [0.0] * len(expected)
        self.total_movement = [0.0] * len(expected)
        self.knows_own_error = False
        self.allows_for_order = False
        self._has_round_numbers = perturbation.has_round_numbers(reference)
        self._jumps = [_smallest_jump(output, precision) for output in expected]
        self._has_moved = False
        self._steps = self._take_steps()

    def raise_until_movement_is_known(self) -> None:
        while not self._has_moved and self.raise_once():
            pass

    def raise_once(self) -> bool:
        """Take the next step. False when there is none left."""
        with np.errstate(all="ignore"):
            return next(self._steps, False)

    def _take_steps(self) -> Iterator[bool]:
        self._add_own_error()
        yield True
        activations.add_allowance(self._reference, self._expected, self._precision, self.amounts)
        yield True
        moved = [np.zeros_like(amount) for amount in self.amounts]
        for attempt in range(_TRIES):
            if attempt == _TRIES_BEFORE_SUMMATION:
                self._add_summation_order(moved)
                yield True
            self._add_movement(attempt, moved)
            self._has_moved = True
            yield True

    def _add_own_error(self) -> None:
        """The reference's error in the kernel's precision, pooled among outputs of like size."""
        precision, vary = self._precision, self._reference.varied
        results = vary(lambda _, values: emulation.narrowed(values, precision), self._expected)
        self.knows_own_error = results is not None and self._reference.stayed_narrow
        results = results or vary(
            lambda _, values: np.array(emulation.narrowed(values, precision)), self._expected
        )
        factor = max(2, precision.roundings / 2)
        for index, result in enumerate(results or ()):
            expected, amount = self._expected[index], self.amounts[index]
            pooled = np.zeros(_EXPONENTS)
            for span in chunks.spans(expected.size):
                wanted = chunks.take(expected, span)
                error = _finite_distance(chunks.take(result, span), wanted)
                amount[span] = factor * error
                self.total_own_error[index] += float(error.sum())
                error[error > self._jumps[index]] = 0
                np.maximum.at(pooled, _magnitude_class(wanted), error)
            if expected.dtype.kind not in "fc":
                continue
            pooled[1:-1] = np.maximum.reduce([pooled[:-2], pooled[1:-1], pooled[2:]])
            for span in chunks.spans(expected.size):
                shared = factor * pooled[_magnitude_class(chunks.take(expected, span))]
                np.maximum(amount[span], shared, out=amount[span], casting="same_kind")

    def _add_movement(self, attempt: int, moved: list[Host]) -> None:
        """How far the reference moves when its inputs move by a rounding error."""
        # Round numbers are either held, or moved without the steps that this crosses counting.
        hold_round = self._has_round_numbers and attempt % 4 >= 2
        smooth_only = self._has_round_numbers and not hold_round
        eps, factor = self._precision.eps, self._precision.roundings / 2
        variation = perturbation.by_rounding(self._reference, eps, attempt, hold_round)
        # One run in the kernel's precision can come out exact by luck, so later tries add more.
        if attempt > _TRIES_BEFORE_SUMMATION and attempt % 2:
            variation = _narrowing(variation, self._precision)
        results = self._reference.varied(variation, self._expected)
        for index, result in enumerate(results or ()):
            expected, amount = self._expected[index], self.amounts[index]
            for span in chunks.spans(expected.size):
                move = _finite_distance(chunks.take(result, span), chunks.take(expected, span))
                if smooth_only:
                    move[move > self._jumps[index]] = 0
                if attempt == 0:
                    self.total_movement[index] += float(move.sum())
                np.maximum(amount[span], factor * move, out=amount[span], casting="same_kind")
                if attempt < _TRIES_BEFORE_SUMMATION:
                    seen = moved[index][span]
                    np.maximum(seen, move / 2, out=seen, casting="same_kind")

    def _add_summation_order(self, moved: list[Host]) -> None:
        self.terms = summation.count_terms(self._reference, self._expected)
        self.allows_for_order = summation.add_allowance(
            self._reference, self._expected, self.terms, moved, self._precision, self.amounts
        )
        moved.clear()


def _narrowing(variation: Variation, precision: Precision) -> Variation:
    return lambda slot, values: emulation.narrowed(variation(slot, values), precision)


def _smallest_jump(expected: Host, precision: Precision) -> float:
    """A change beyond this is a step in the function, not rounding."""
    if expected.dtype.kind not in "fc":
        return 0.0
    jump = float(np.sqrt(precision.eps)) * largest_finite(expected)
    some = chunks.sample(expected).real
    return min(jump, 0.5) if (some == np.rint(some)).all() else jump


def _finite_distance(first: Host, second: Host) -> Host:
    gap = distance(first, second)
    gap[~np.isfinite(gap)] = 0
    return gap


def _magnitude_class(values: Host) -> Host:
    """The exponent's bits."""
    size = np.abs(values) if values.dtype.kind == "c" else values.astype(np.float64, copy=False)
    classes: Host = (size.view(np.int64) >> 52) & (_EXPONENTS - 1)
    return classes
