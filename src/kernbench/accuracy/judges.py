"""The judge of each draw of a call."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

from kernbench.accuracy import shortcuts
from kernbench.accuracy.canonical import CanonicalJudge
from kernbench.accuracy.differences import Differences
from kernbench.accuracy.expectation import Expectation
from kernbench.accuracy.fitting import Fitting
from kernbench.accuracy.predicate import Predicate
from kernbench.accuracy.references import choice
from kernbench.accuracy.references.base import Reference
from kernbench.accuracy.references.numpy_reference import NumpyReference
from kernbench.accuracy.stress_expectation import StressExpectation
from kernbench.accuracy.structure import Shape
from kernbench.accuracy.tolerance.limits import Tolerance
from kernbench.accuracy.verdict import Accepted, Judge, Unjudgeable
from kernbench.arrays import compute
from kernbench.call.call import Call
from kernbench.errors import first_line
from kernbench.tensors.variations import Draw, Stress

_BEYOND_DIFFERENCES = ("flat", "nonfinite")


class Judges:
    """Each is made once, however many implementations there are and however often they are run."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self._made: dict[Draw, Judge] = {}
        self._screened: dict[object, Tolerance] = {}
        self._usual_peaks: dict[bool, float] = {}
        """The largest expected value on ordinary draws, of gradients or of outputs."""
        self.framework: str | None = None
        """Whose arrays the reference gets, once it has run."""

    def of(self, draw: Draw) -> Judge:
        """That draw must be loaded."""
        if draw not in self._made:
            check, made = self.call.options.check, []
            if self.call.options.reference is not None:
                made.append(self._by_reference(draw))
            elif isinstance(draw, Stress) and draw.kind == "nonfinite":
                raise Unjudgeable("only a reference can say what becomes of inf and NaN")
            if check is not None:
                made.append(Predicate(check, self.call))
            self._made[draw] = made[0] if len(made) == 1 else _All(*made)
        return self._made[draw]

    def forget(self, draw: Draw) -> None:
        self._made.pop(draw, None)
        if lenient := vars(self).get("allowing_shortcuts"):
            lenient.forget(draw)

    def forget_all(self) -> None:
        """They refer back to this object, so their arrays would wait for the garbage collector."""
        self._made.clear()
        if lenient := vars(self).get("allowing_shortcuts"):
            lenient.forget_all()

    def _by_reference(self, draw: Draw) -> Judge:
        if self.framework is None:
            self.framework, judge = choice.first_that_runs(self.call, self._judge)
            return cast(Judge, judge)
        try:
            return self._judge(choice.reference(self.call, self.framework), draw)
        except Exception as error:
            if not isinstance(draw, Stress) or self.call.device.fault():
                raise
            raise Unjudgeable(first_line(error)) from None

    @cached_property
    def allowing_shortcuts(self) -> Judges | None:
        """Those for a kernel whose only fault is a library's shortcut, where it could be."""
        if (precision := shortcuts.precision_of(self.call)) is None:
            return None
        lenient = Judges(
            replace(self.call, options=replace(self.call.options, precision=precision))
        )
        lenient.framework, lenient._usual_peaks = self.framework, self._usual_peaks
        return lenient

    def answer(self) -> object:
        """A fingerprint of what the reference gives now."""
        assert self.framework is not None
        arrays = choice.reference(self.call, self.framework).exact().arrays
        return [compute.fingerprint(array) for array in arrays if array is not None]

    def other_reading(self, returned: Any) -> str:
        """A line for a refusal, if the reference would agree on another framework's arrays."""
        names = choice.candidates(self.call) if self.framework else [""]
        for name in names[1:] if self.framework == names[0] else ():
            # Most NumPy functions simply do not run on those.
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                self._judge(choice.reference(self.call, name)).judge(returned)
                return (
                    f"\n  the reference got NumPy arrays, and would agree on {name} arrays: "
                    "methods such as var and transpose differ; if it is written for those, "
                    f"pass reference=kb.Implementation(fn, framework={name!r})"
                )
        return ""

    def _judge(self, forward: Reference, draw: Draw = 0) -> Judge:
        call, plan = self.call, self.call.differentiation
        if plan is None:
            return self._of_outputs(forward, draw)
        if not isinstance(forward, NumpyReference):
            backward = choice.reference(call, forward.framework, gradients=True)
            gradients = self._expectation(backward, draw)
        elif isinstance(draw, Stress) and draw.kind in _BEYOND_DIFFERENCES:
            raise Unjudgeable("differences cannot be taken at such values")
        else:
            gradients = Differences(forward, plan, call.options)
        return _Both(self._of_outputs(forward, draw), gradients) if plan.with_outputs else gradients

    def _of_outputs(self, forward: Reference, draw: Draw) -> Judge:
        judge = self._expectation(forward, draw)
        return CanonicalJudge(judge, forward.canonical) if forward.canonical else judge

    def _expect(self, draw: Draw, reference: Reference) -> Expectation:
        options, of_gradients = self.call.options, reference.plan is not None
        if isinstance(draw, Stress):
            return StressExpectation(
                reference, options, draw, self._usual_peaks.get(of_gradients, 0)
            )
        expectation = Expectation(reference, options, self._screened)
        self._usual_peaks[of_gradients] = max(
            expectation.peak, self._usual_peaks.get(of_gradients, 0)
        )
        return expectation

    def _expectation(self, reference: Reference, draw: Draw) -> Judge:
        return Fitting(reference, partial(self._expect, draw))


class _Both:
    """For a full pass, which gives its outputs and then its gradients."""

    def __init__(self, *judges: Judge) -> None:
        self._judges = judges

    def shapes(self) -> list[Shape | None]:
        return [shape for judge in self._judges for shape in judge.shapes()]

    def judge(self, returned: Any) -> Accepted:
        accepted = Accepted()
        for judge, part in zip(self._judges, returned, strict=True):
            accepted.add(judge.judge(part))
        return accepted


class _All(_Both):
    """For a call with a reference and a `check=`, each of which sees all that it gives."""

    def judge(self, returned: Any) -> Accepted:
        return super().judge([returned] * len(self._judges))
