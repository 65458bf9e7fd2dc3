"""The judge of each draw of a call."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from kernbench.accuracy import shortcuts
from kernbench.accuracy.differences import Differences
from kernbench.accuracy.expectation import Expectation
from kernbench.accuracy.parts import InParts
from kernbench.accuracy.references import choice
from kernbench.accuracy.references.base import Reference, is_out_of_memory
from kernbench.accuracy.references.numpy_reference import NumpyReference
from kernbench.accuracy.structure import Shape
from kernbench.accuracy.verdict import Accepted, Judge
from kernbench.arrays import dtypes
from kernbench.call.call import Call
from kernbench.errors import DeviceError, first_line

# Float64 copies of the inputs, results, noise and temporaries come to this many times the first.
_ROOM = 16
_ALWAYS_FITS = 64 << 20


class Judges:
    """Each is made once, however many implementations there are and however often they are run."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self._made: dict[object, Judge] = {}
        self.framework: str | None = None
        """Whose arrays the reference gets, once it has run."""

    def of(self, draw: object) -> Judge:
        """That draw must be loaded."""
        if draw not in self._made:
            if self.framework is None:
                self.framework, self._made[draw] = choice.first_that_runs(self.call, self._judge)
            else:
                self._made[draw] = self._judge(choice.reference(self.call, self.framework))
        return self._made[draw]

    @cached_property
    def allowing_shortcuts(self) -> Judges | None:
        """Those for a kernel whose only fault is a library's shortcut, where it could be."""
        if (precision := shortcuts.precision_of(self.call)) is None:
            return None
        return Judges(replace(self.call, options=replace(self.call.options, precision=precision)))

    def other_reading(self, returned: Any) -> str:
        """A line for a refusal, if the reference would agree on another framework's arrays."""
        names = choice.candidates(self.call)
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

    def _judge(self, forward: Reference) -> Judge:
        call, plan = self.call, self.call.differentiation
        if plan is None:
            return self._expectation(forward)
        if isinstance(forward, NumpyReference):
            gradients: Judge = Differences(forward, plan, call.options)
        else:
            gradients = self._expectation(choice.reference(call, forward.framework, gradients=True))
        return _Both(self._expectation(forward), gradients) if plan.with_outputs else gradients

    def _expectation(self, reference: Reference) -> Judge:
        arguments, options, device = self.call.arguments, self.call.options, reference.device
        inputs, results = (
            sum(slot.size * dtypes.wide(slot.dtype).itemsize for slot in slots)
            for slots in (arguments.inputs, arguments.outputs)
        )
        is_tight = inputs > _ALWAYS_FITS and _ROOM * inputs > (
            device.free_bytes() or _ROOM * inputs
        )
        if is_tight and (parts := InParts.find(reference, options)):
            return parts
        device.require_memory(
            inputs + 2 * results, "checking this call against its float64 reference"
        )
        try:
            return Expectation(reference, options)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            cause = first_line(error)
        if not is_tight and (parts := InParts.find(reference, options)):
            return parts
        raise DeviceError(
            f"the float64 reference does not fit on {device.name}, and cannot be run in slices "
            f"({cause:.80}); use a smaller size"
        )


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
