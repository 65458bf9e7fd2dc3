"""The right answer for one draw, and the judgement of results against it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kernbench.accuracy import bias, elementwise, explain, structure
from kernbench.accuracy.compare import Comparison, Mismatch, Tolerance, largest_finite
from kernbench.accuracy.discrete import Alternatives
from kernbench.accuracy.reference import Reference
from kernbench.accuracy.slack import Slack
from kernbench.accuracy.verdict import Accepted, Wrong
from kernbench.arrays import chunks, dtypes
from kernbench.arrays import precision as precisions
from kernbench.arrays.dtypes import DType, Host
from kernbench.arrays.precision import Precision
from kernbench.call.options import CallOptions

_FEW_ELEMENTS = 64
_STEPS_BEFORE_GIVING_UP = 7


class Expectation:
    """Shared by all implementations of a case, so that the reference runs once for them all."""

    def __init__(self, reference: Reference, options: CallOptions) -> None:
        self._reference = reference
        self._options = options
        self._expected = reference.exact()
        self._peaks = [largest_finite(output) for output in self._expected]
        self._slacks: dict[Precision | None, Slack] = {}
        self._alternatives: dict[Precision, Alternatives] = {}
        self._found_finite: set[tuple[int, DType]] = set()

    def names(self) -> list[Any] | None:
        return self._reference.names

    def shapes(self) -> list[tuple[int, ...]]:
        return [output.shape for output in self._expected]

    def judge(self, outputs: list[Any], hosts: list[Host]) -> Accepted:
        accepted, arguments = Accepted(), self._reference.arguments
        for index, (got, expected) in enumerate(zip(hosts, self._expected, strict=True)):
            dtype = structure.judged_dtype(index, outputs, got, expected, arguments, self._options)
            with np.errstate(all="ignore"):
                self._require_finite(index, dtype)
                self._judge_values(index, got, dtype, accepted)
        return accepted

    def _judge_values(self, index: int, got: Host, dtype: DType, accepted: Accepted) -> None:
        expected, precision = self._expected[index], self._precision(dtype)
        comparison, tolerance = Comparison(got, expected), self._plain_tolerance(index, dtype)
        if not comparison.passes(tolerance):
            for tolerance in self._wider_tolerances(index, got, dtype, comparison):
                if comparison.passes(tolerance):
                    break
            if not comparison.passes(tolerance):
                found = comparison.mismatch(tolerance)
                raise Wrong(
                    self._explain(index, got, dtype, found),
                    output=index,
                    wrong_count=int(found.wrong.sum()),
                    worst_index=found.worst,
                    got=got[found.worst].item(),
                    expected=expected[found.worst].item(),
                )
        automatic = dtypes.is_inexact(dtype) and not self._is_explicit
        if automatic and precision and bias.applies(precision, got.size):
            self._require_no_bias(index, got, dtype, precision, comparison.total_error)
        if self._zeros_would_pass(index, tolerance, precision):
            label, peak = self._label(index), self._peaks[index]
            accepted.vacuous[index] = explain.vacuous(label, peak, self._is_explicit)
        slack = self._slacks.get(precision) if tolerance.slack is not None else None
        if slack and slack.allows_for_order and got.size < _FEW_ELEMENTS:
            accepted.weak = True
        scale = self._peaks[index] if self._peaks[index] > comparison.largest_error else 1.0
        accepted.error = max(accepted.error, comparison.largest_error / scale)

    def _wider_tolerances(
        self, index: int, got: Host, dtype: DType, comparison: Comparison
    ) -> Iterator[Tolerance]:
        """Each costs a run of the reference, unless another implementation has paid for it."""
        reference, expected, precision = self._reference, self._expected, self._precision(dtype)
        plain = self._plain_tolerance(index, dtype)
        if precision is None or self._is_explicit:
            return
        if not dtypes.is_inexact(dtype):
            if precision not in self._alternatives:
                self._alternatives[precision] = Alternatives(reference, expected, precision)
            yield from (Tolerance(slack=s) for s in self._alternatives[precision].slack(index, got))
            return
        errors = elementwise.errors_if_right(reference, expected, index, got, plain, precision)
        if errors is not None:
            comparison.accept(*errors)
            return
        slack = self._slack(precision)
        tolerance = replace(plain, slack=slack.amounts[index])
        for step in itertools.count():
            yield tolerance
            hopeless = step == _STEPS_BEFORE_GIVING_UP and _mostly_wrong(comparison, tolerance)
            if hopeless or not slack.raise_once():
                return

    def _require_no_bias(
        self, index: int, got: Host, dtype: DType, precision: Precision, total_error: float
    ) -> None:
        slack = partial(self._slack, precision)
        allowed = bias.allowed_total(index, got, self._expected[index], dtype, total_error, slack)
        if total_error > allowed:
            raise Wrong(explain.bias(self._label(index), total_error, allowed, got.size, dtype))

    def _explain(self, index: int, got: Host, dtype: DType, found: Mismatch) -> str:
        message = explain.mismatch(self._label(index), got, self._expected[index], found, dtype)
        precision = self._precision(dtype)
        slack = self._slacks.get(precision) if dtypes.is_inexact(dtype) else None
        if slack is None or precision is None or self._is_explicit:
            return message
        error_in_eps = found.passing_atol / (precision.eps * self._peaks[index] or 1)
        return message + explain.excuses(error_in_eps, slack.terms[index], slack.knows_own_error)

    @property
    def _is_explicit(self) -> bool:
        return self._options.rtol is not None or self._options.atol is not None

    def _precision(self, dtype: DType) -> Precision | None:
        """None where only integers are involved, so that nothing is rounded."""
        basis = dtype if dtypes.is_inexact(dtype) else self._reference.arguments.widest_float
        return None if basis is None else precisions.of(basis, self._options.precision)

    def _plain_tolerance(self, index: int, dtype: DType) -> Tolerance:
        """The part that needs no further run of the reference."""
        if self._is_explicit:
            return Tolerance(self._options.rtol or 0.0, self._options.atol or 0.0)
        if not dtypes.is_inexact(dtype):
            return Tolerance()
        precision = precisions.of(dtype, self._options.precision)
        floor = precisions.underflow_floor(dtype, self._peaks[index])
        return Tolerance(precision.roundings * precision.eps, floor)

    def _slack(self, precision: Precision) -> Slack:
        if precision not in self._slacks:
            self._slacks[precision] = Slack(self._reference, self._expected, precision)
        return self._slacks[precision]

    def _zeros_would_pass(
        self, index: int, tolerance: Tolerance, precision: Precision | None
    ) -> bool:
        expected, peak = self._expected[index], self._peaks[index]
        zeros = np.broadcast_to(np.zeros((), expected.dtype), expected.shape)
        if peak == 0 or not Comparison(zeros, expected).passes(tolerance):
            return False
        if precision is None:
            return True
        # A result that is zero in exact arithmetic comes out as float64's own rounding noise.
        slack = self._slack(precision)
        noise_ratio = 16 * 2.0**-52 / precision.eps
        while peak > noise_ratio * float(slack.amounts[index].max()):
            if not slack.raise_once():
                return True
        return False

    def _require_finite(self, index: int, dtype: DType) -> None:
        if self._options.allow_nonfinite or (index, dtype) in self._found_finite:
            return
        expected = self._expected[index]
        pieces = (chunks.take(expected, span) for span in chunks.spans(expected.size))
        count = sum(piece.size - np.count_nonzero(np.isfinite(piece)) for piece in pieces)
        if count:
            cause = f"is inf or NaN at {count:,} of {expected.size:,} elements"
        elif dtypes.is_inexact(dtype) and not np.isfinite(dtype.type(self._peaks[index])):
            cause = f"reaches {self._peaks[index]:.3g}, which is inf in {dtype}"
        else:
            self._found_finite.add((index, dtype))
            return
        raise Wrong(
            f"the reference for {self._label(index)} {cause}, so this check cannot fail there; "
            "use inputs that keep it finite, or pass allow_nonfinite=True"
        )

    def _label(self, index: int) -> str:
        return structure.output_label(index, len(self._expected), self._reference.arguments)


def _mostly_wrong(comparison: Comparison, tolerance: Tolerance) -> bool:
    """Further tries help a few unlucky elements, never a quarter of many."""
    wrong = comparison.mismatch(tolerance).wrong
    return wrong.size >= 1000 and wrong.mean() > 0.25
