"""Type, shape and dtype, which are checked before any value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernbench.accuracy.verdict import Shape, Wrong
from kernbench.arrays import dtypes, frameworks, outputs, precision
from kernbench.arrays.dtypes import DType
from kernbench.call.differentiation import Differentiation
from kernbench.call.options import CallOptions
from kernbench.tensors.arguments import Arguments

OwnDtypes = Callable[[], list[DType | None]]
"""Gives the dtypes of the reference's outputs, as it is written. That costs a run."""


@dataclass(frozen=True)
class Structure:
    """What a kernel must return."""

    shapes: list[Shape | None]
    outline: outputs.Outline
    arguments: Arguments
    options: CallOptions
    plan: Differentiation | None = None
    """Given where the outputs are gradients."""
    state: Sequence[str] = ()
    """The labels of the outputs, where they are what a call leaves in arguments and buffers."""

    def label(self, index: int) -> str:
        if self.plan:
            return f"the gradient for {self.plan.wrt[index].label}"
        if self.state:
            return f"what it left in {self.state[index]}"
        count, written = len(self.shapes), self.arguments.outputs
        label = "the output" if count == 1 else f"output {index + 1} of {count}"
        return f"{label} ({written[index].label})" if len(written) == count else label

    def outputs(self, returned: Any) -> list[Any]:
        """In the reference's order. A gradient that is None counts as zeros."""
        found = matched(returned, self.outline)
        if self.plan and len(found) > len(self.shapes):
            found = [output for output in found if output is not None]
        _require_arrays(found, allow_none=bool(self.plan or self.state) or None in self.shapes)
        if len(found) != len(self.shapes):
            raise Wrong(self._miscounted(len(found)))
        for index, (output, shape) in enumerate(zip(found, self.shapes, strict=True)):
            own = (
                None
                if output is None
                else tuple(getattr(output, "shape", None) or np.shape(output))
            )
            if own is None and self.plan and shape is not None:
                found[index] = np.zeros(shape, self.plan.wrt[index].dtype)
            elif own != shape:
                has = "is None" if own is None else f"has shape {own}"
                raise Wrong(f"{self.label(index)} {has}, but the reference gives {shape}")
        empty_input = any(slot.size == 0 for slot in self.arguments.inputs)
        if not found or (all(s is None or 0 in s for s in self.shapes) and not empty_input):
            raise Wrong("the result is empty although no input is, so this check cannot fail")
        return found

    def judged_dtype(
        self, index: int, output: Any, expected: DType, peak: float, own_dtypes: OwnDtypes
    ) -> DType:
        """The dtype whose precision this output is held to. Raises if it has another."""
        label, options, got = self.label(index), self.options, frameworks.dtype_of(output)
        chosen = (options.rtol, options.atol, options.precision) != (None, None, None)
        if dtypes.is_inexact(got) and not dtypes.is_inexact(expected) and not chosen:
            if peak > 2 / precision.of(got).eps:
                raise Wrong(f"{label} is {got}, which cannot hold every integer of the reference")
            return expected
        if any(slot.dtype == got for slot in (*self.arguments.outputs, *self.arguments.updated)):
            return got
        declared, widest = self._declared(index, expected), self.arguments.widest_float
        if not dtypes.is_inexact(got):
            if declared is not None and got != declared and frameworks.of(output):
                raise Wrong(f"{label} is {got}, but out_dtype= says {declared}")
            return got
        if (wanted := widest if declared is None else declared) is None:
            return self._without_float_inputs(index, got, own_dtypes)
        # Numba and C hand back Python floats whatever they computed in.
        if frameworks.of(output) is None:
            return wanted
        if dtypes.real_part(got) == dtypes.real_part(wanted) or (
            declared is None and self._is_usual(index, got, own_dtypes)
        ):
            return got
        source = "the widest float input is" if declared is None else "out_dtype= says"
        raise Wrong(
            f"{label} is {got}, but {source} {wanted}; "
            f"if that is intended, pass out_dtype={got.name!r}"
        )

    def _is_usual(self, index: int, got: DType, own_dtypes: OwnDtypes) -> bool:
        given = [slot.dtype for slot in self.arguments.floats]
        if any(map(dtypes.is_float8, given)) and (got in given or not dtypes.is_float8(got)):
            return True
        if self.plan:
            return got == self.plan.wrt[index].dtype
        return any(own is not None and own == got for own in own_dtypes()[index : index + 1])

    def _without_float_inputs(self, index: int, got: DType, own_dtypes: OwnDtypes) -> DType:
        """A kernel may not choose its own tolerance by returning a narrower type."""
        is_suspect = precision.of(got).is_narrow and not self.plan
        own = next(iter(own_dtypes()[index:]), None) if is_suspect else None
        if own is None or not dtypes.is_inexact(own) or own == got:
            return got
        raise Wrong(
            f"{self.label(index)} is {got}, but the reference's is {own}; "
            f"if that is intended, pass out_dtype={got.name!r}"
        )

    def _declared(self, index: int, expected: DType) -> DType | None:
        """One float dtype speaks for the float outputs; a sequence speaks for each in turn."""
        given, count = self.options.out_dtype, len(self.shapes)
        if self.state or (self.plan and self.plan.is_derived):
            return None
        if len(given) == count:
            return given[index]
        if len(given) > 1:
            raise Wrong(f"it has {count} output(s), but out_dtype= names {len(given)}")
        return (
            given[0]
            if given and dtypes.is_inexact(given[0]) == dtypes.is_inexact(expected)
            else None
        )

    def _miscounted(self, count: int) -> str:
        if self.plan:
            wanted = ", ".join(variable.label for variable in self.plan.wrt)
            return (
                f"it gives {count} gradient(s), but those for {wanted} are expected; "
                "name the ones that it gives in wrt=[...]"
            )
        if count > len(self.shapes) and (written := self.arguments.outputs):
            return (
                f"it has {count} outputs, counting what it returns and then "
                f"{', '.join(slot.label for slot in written)}, but the reference has "
                f"{len(self.shapes)}, so nothing would judge the rest; let the reference return "
                "them all in that order, or work in place as the kernel does"
            )
        return (
            f"it has {count} output(s), but the reference has {len(self.shapes)}; "
            "return one array for each, in the same order"
        )


def matched(returned: Any, outline: outputs.Outline) -> list[Any]:
    """A kernel's outputs, in the order of the reference that has this outline."""
    try:
        return outputs.split(outputs.in_order(returned, outline))
    except outputs.OtherKeys as error:
        found, wanted = error.args
        raise Wrong(f"its outputs are {found}, but the reference's are {wanted}") from None


def require_result(returned: Any) -> None:
    if returned is None:
        raise Wrong(
            "it returned None; return the result, write it into an array from tensors.empty, "
            "or name the arguments that it overwrites in outputs=[...]"
        )


def _require_arrays(found: list[Any], allow_none: bool) -> None:
    if len(found) == 1 and not allow_none:
        require_result(found[0])
    for output in found:
        if not outputs.is_output(output):
            raise Wrong(f"it returned a {type(output).__name__}, not an array or a number")
