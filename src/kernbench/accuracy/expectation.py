"""The right answer for one draw, and the judgement of results against it."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernbench.accuracy import elementwise, explain, structure
from kernbench.accuracy import precision as precisions
from kernbench.accuracy.compare import Comparison, Tolerance, largest_finite
from kernbench.accuracy.precision import Precision
from kernbench.accuracy.reference import Reference
from kernbench.accuracy.slack import Slack
from kernbench.accuracy.verdict import Accepted, Wrong
from kernbench.options import CallOptions
from kernbench.tensors import chunks, dtypes
from kernbench.tensors.dtypes import DType, Host

_FEW_ELEMENTS = 64
_STEPS_BEFORE_GIVING_UP = 6


class Expectation:
    """Shared by all implementations of a case, so that the reference runs once for them all."""

    def __init__(self, reference: Reference, options: CallOptions) -> None:
        self._reference = reference
        self._options = options
        self._expected = reference.exact()
        self._peaks = [largest_finite(output) for output in self._expected]
        self._slacks: dict[Precision, Slack] = {}
        self._found_finite: set[tuple[int, DType]] = set()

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
        comparison = Comparison(got, expected)
        tolerance, slack = self._plain_tolerance(index, dtype), None
        steps = 0
        while not comparison.passes(tolerance):
            if slack is None and precision is not None and not self._is_explicit:
                problem = self._reference, self._expected, index, got, tolerance, precision
                if (error := elementwise.largest_error_if_right(*problem)) is not None:
                    comparison.largest_error = error
                    break
                slack = self._slack(precision)
                tolerance = Tolerance(tolerance.relative, tolerance.absolute, slack.amounts[index])
                continue
            steps += 1
            hopeless = steps > _STEPS_BEFORE_GIVING_UP and _mostly_wrong(got, expected, tolerance)
            if slack is None or hopeless or not slack.raise_once():
                terms = slack.terms[index] if slack else 1
                mismatch = comparison.mismatch(tolerance)
                raise Wrong(
                    explain.mismatch(self._label(index), got, expected, mismatch, dtype, terms)
                )
        if self._zeros_would_pass(index, tolerance, precision):
            accepted.vacuous[index] = explain.vacuous(
                self._label(index), self._peaks[index], self._is_explicit
            )
        if slack and slack.allows_for_order and got.size < _FEW_ELEMENTS:
            accepted.weak = True
        scale = self._peaks[index] if self._peaks[index] > comparison.largest_error else 1.0
        accepted.error = max(accepted.error, comparison.largest_error / scale)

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


def _mostly_wrong(got: Host, expected: Host, tolerance: Tolerance) -> bool:
    """Further tries help a few unlucky elements, never a quarter of many."""
    return got.size >= 1000 and Comparison(got, expected).mismatch(tolerance).wrong.mean() > 0.25
