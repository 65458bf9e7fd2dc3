"""Judging a call that is too large for its float64 reference, some slices at a time."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from kernbench.accuracy.expectation import Expectation
from kernbench.accuracy.messages.refusals import Place
from kernbench.accuracy.references.base import Reference
from kernbench.accuracy.slicing import splitting
from kernbench.accuracy.slicing.splitting import Split
from kernbench.accuracy.verdict import CheckVerdict, Shape
from kernbench.arrays import compute
from kernbench.errors import is_out_of_memory

_MOST_ELEMENTS = 1 << 27
# Bytes to leave for each element of a part: several float64 temporaries, twice over.
_BYTES_PER_ELEMENT = 128
_TRIED_SLICES = 2
# The length to which the other axes are cut, so that all slices fit at once.
_THIN = 4

Expect = Callable[[Reference], Expectation]


class SlicedOracle:
    def __init__(self, reference: Reference, expect: Expect, split: Split, axes: list[int]) -> None:
        """`axes` has the one along which each output is sliced."""
        self._reference, self._expect, self._split, self._axes = reference, expect, split, axes
        small = expect(split.of(reference, slice(0, 1))).structure
        shapes: list[Shape | None] = [
            shape and (*shape[:axis], split.length, *shape[axis + 1 :])
            for shape, axis in zip(small.shapes, axes, strict=True)
        ]
        self._structure = replace(small, shapes=shapes)
        sizes = [*(slot.size for slot in split.axes), *(math.prod(s) for s in shapes if s)]
        self._step = max(1, _most_elements(reference) * split.length // max(sizes))

    @classmethod
    def find(cls, reference: Reference, expect: Expect) -> SlicedOracle | None:
        """None unless two sets of slices give apart what they give together."""
        largest = max(reference.arguments.inputs, key=lambda slot: slot.size, default=None)
        count = _TRIED_SLICES
        for _, split in splitting.candidates(reference, largest.shape if largest else ()):
            spans = slice(0, 2 * count), slice(0, count), slice(count, 2 * count)
            try:
                both, first, second = (split.of(reference, span).attempt() for span in spans)
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                continue
            if both and first and second and len(both) == len(first) == len(second):
                axes = list(map(_joining_axis, both, first, second))
                known = [axis or 0 for axis in axes]
                if None not in axes and not _is_refuted(reference, split, known):
                    return cls(reference, expect, split, known)
        return None

    def shapes(self) -> list[Shape | None]:
        return self._structure.shapes

    def judge(self, returned: Any) -> CheckVerdict:
        outputs, verdict, start = self._structure.outputs(returned), CheckVerdict(), 0
        vacuous = None
        while start < self._split.length:
            span = slice(start, min(start + self._step, self._split.length))
            try:
                found = self._judge_part(outputs, span)
            except Exception as error:
                if self._step == 1 or not is_out_of_memory(error):
                    raise
                self._step //= 2
                continue
            verdict.add(found)
            vacuous = {k: v for k, v in found.vacuous.items() if vacuous is None or k in vacuous}
            start = span.stop
        return replace(verdict, vacuous=vacuous or {})

    def _judge_part(self, outputs: list[Any], span: slice) -> CheckVerdict:
        parts = [
            None if o is None else compute.take(o, a, span)
            for o, a in zip(outputs, self._axes, strict=True)
        ]
        expectation = self._expect(self._split.of(self._reference, span))
        return expectation.judge_outputs(parts, [self._place(i, span) for i in range(len(parts))])

    def _place(self, output: int, span: slice) -> Place:
        axis = self._axes[output]
        return Place(
            self._structure.label(output),
            output,
            f" in [{':, ' * axis}{span.start}:{span.stop}]",
            lambda within: tuple(at + span.start * (a == axis) for a, at in enumerate(within)),
        )


def _most_elements(reference: Reference) -> int:
    return min(_MOST_ELEMENTS, (reference.device.free_bytes() or 0) // _BYTES_PER_ELEMENT)


def _is_refuted(reference: Reference, split: Split, axes: list[int]) -> bool:
    """By what a few ordinary slices do not set off: a limit on a norm, or on a position."""
    head, tail = slice(0, _TRIED_SLICES), slice(split.length - _TRIED_SLICES, split.length)
    few, floats = split.of(reference, slice(0, 2 * _TRIED_SLICES)), reference.arguments.floats
    trials = []
    for value in (math.nan, 1e30, -1e30):
        parts = {s: _spoilt(few.values(s), a, value) for s, a in split.axes.items() if s in floats}
        trials.append((few.on(parts), head))
    thin = {s: _thin(reference.values(s), split.axes.get(s)) for s in reference.arguments.inputs}
    if max(map(compute.size, thin.values())) <= _most_elements(reference):
        trials += [(reference.on(thin), span) for span in (head, tail)]
    return any(_differs_alone(varied, split, axes, span) for varied, span in trials)


def _spoilt(array: Any, axis: int, value: float) -> Any:
    """A copy, with that value in all but the first slices."""
    wide = compute.widened(compute.computable(array))
    wide[(slice(None),) * axis + (slice(_TRIED_SLICES, None),)] = value
    return wide


def _thin(array: Any, kept: int | None) -> Any:
    for axis in range(len(array.shape)):
        array = array if axis == kept else compute.take(array, axis, slice(0, _THIN))
    return array


def _differs_alone(reference: Reference, split: Split, axes: list[int], span: slice) -> bool:
    """False also where the reference does not run on such inputs."""
    try:
        together, alone = reference.attempt(), split.of(reference, span).attempt()
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        return False
    return any(
        whole is not None and not splitting.alike(compute.take(whole, axis, span), part)
        for whole, part, axis in zip(together or (), alone or (), axes, strict=False)
    )


def _joining_axis(both: Any, first: Any, second: Any) -> int | None:
    if both is None or first is None or second is None:
        return 0 if both is first is second else None
    count = _TRIED_SLICES
    for axis, length in enumerate(both.shape):
        halves = (compute.take(both, axis, slice(at, at + count)) for at in (0, count))
        if length == 2 * count and all(map(splitting.alike, halves, (first, second))):
            return axis
    return None
