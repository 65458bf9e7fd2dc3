"""Judging gradients against central differences, by the same verdict as any other output."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kernbench.accuracy import limits
from kernbench.accuracy.evidence import Evidence
from kernbench.accuracy.expectation import judge_output
from kernbench.accuracy.gradients.probing import FINEST_SLOPE, Prober
from kernbench.accuracy.messages.refusals import Place
from kernbench.accuracy.references.base import Answer
from kernbench.accuracy.references.numpy_reference import NumpyReference
from kernbench.accuracy.structure import Structure
from kernbench.accuracy.tolerance import rows
from kernbench.accuracy.tolerance.operations import Lineage
from kernbench.accuracy.tolerance.shaker import Shaker
from kernbench.accuracy.verdict import CheckVerdict, Shape
from kernbench.arrays import compute, frameworks
from kernbench.arrays import precision as precisions
from kernbench.arrays.compute import Array
from kernbench.arrays.dtypes import Host
from kernbench.tensors.slots import Slot

# Elements that the reference may go through for one input. Each probe runs it four times.
_PROBED_ELEMENTS = 1 << 24
_FEWEST_PROBES, _DIRECTIONS = 8, 8


@dataclass
class _Probed:
    """Some figures of one gradient, as differences give them."""

    place: Place
    of_gradient: Callable[[Host], Host]
    """Gives the same figures of a kernel's gradient."""
    values: Host
    doubts: Host
    typical: Host | float


class _Differenced(NumpyReference):
    """The reference for those figures. No step of a backward pass can be seen."""

    probed: list[_Probed]

    def exact(self) -> Answer:
        doubts = [limits.DOUBTS * (p.doubts + np.median(p.doubts)) for p in self.probed]
        return Answer([each.values for each in self.probed], doubts=list(map(rows.finite, doubts)))

    def shaken(self, shaker: Shaker) -> list[Array]:
        inputs = [self.wide(slot) for slot in self.arguments.floats]
        return [shaker.unseen(inputs, p.values, Lineage.NARROW, p.typical) for p in self.probed]


class DifferencesOracle:
    """Single elements find a wrong index; random directions cover the rest of each row."""

    def __init__(self, forward: NumpyReference, usual_peaks: dict[str, float]) -> None:
        call, plan = forward.call, forward.call.differentiation
        assert plan is not None
        shapes: list[Shape | None] = [slot.shape for slot in plan.input_variables]
        self._structure = Structure(shapes, None, forward.arguments, call.options, plan)
        prober, self._usual_peaks = Prober(forward, plan), usual_peaks
        reference = _Differenced(call, widens=False).backward()
        reference.probed = self._probed = [
            probed
            for index, slot in enumerate(plan.input_variables)
            if slot.size
            for probed in _probe(prober, slot, Place(self._structure.label(index), index))
        ]
        self._allow_for_cancellation(forward)
        self._evidence = Evidence(reference)

    def shapes(self) -> list[Shape | None]:
        return self._structure.shapes

    def judge(self, returned: Any) -> CheckVerdict:
        gradients, verdict = self._structure.outputs(returned), CheckVerdict()
        for at, probed in enumerate(self._probed):
            gradient = frameworks.to_host(gradients[probed.place.output])
            dtype = self._structure.judged_dtype(
                probed.place.output, gradient, np.dtype(float), 0, list
            )
            got = probed.of_gradient(gradient)
            verdict.add(
                judge_output(self._evidence, at, got, dtype, probed.place, self._usual_peaks)
            )
        return verdict

    def _allow_for_cancellation(self, forward: NumpyReference) -> None:
        """On a stress draw a gradient may be a small difference of terms that cannot be seen.

        Those are taken to be as large as on ordinary draws, for output gradients of this size.
        They lose as many roundings as the inputs are large, as an exponent does.
        """
        arguments, plan = forward.arguments, forward.call.differentiation
        assert plan is not None
        peaks = {s: float(rows.sizes(forward.wide(s)).max()) for s in arguments.floats if s.size}
        of_dout = max((peaks.pop(slot, 0) for slot in plan.dout), default=1) or 1
        for probed in self._probed:
            key = f"{probed.place.label}, for a unit gradient"
            if not arguments.stress:
                self._usual_peaks[key] = float(rows.sizes(probed.values).max()) / of_dout
                continue
            terms = self._usual_peaks.get(key, 0) * of_dout
            dtype = plan.input_variables[probed.place.output].dtype
            precision = precisions.of(dtype, forward.call.options.precision)
            lost = precision.eps + precision.accumulator.eps * max(peaks.values(), default=0)
            lost = max(lost, FINEST_SLOPE)
            probed.doubts = probed.doubts + np.maximum(probed.typical, terms) * lost


def _probe(prober: Prober, slot: Slot, place: Place) -> list[_Probed]:
    rng = np.random.default_rng(0)
    groups = prober.groups(slot, rng)
    count, size = groups.count, slot.size // groups.count
    flat = np.arange(slot.size).reshape(slot.shape).transpose(groups.order).reshape(count, size)
    affordable = min(limits.MOST_PROBES, max(_FEWEST_PROBES, _PROBED_ELEMENTS // 4 // prober.size))
    is_whole = size <= affordable + _DIRECTIONS
    members = (
        np.arange(size)
        if is_whole
        else np.unique([0, size - 1, *rng.integers(0, size, affordable - 2)])
    )
    singly = [
        prober.slopes(slot, groups, np.broadcast_to(np.arange(size) == m, flat.shape))
        for m in members
    ]
    slopes, doubts = np.array(singly).transpose(1, 2, 0)
    squares = np.square(rows.finite(slopes))
    typical = np.sqrt(np.maximum(squares.mean(), squares.mean(1, keepdims=True))) + 0 * squares
    if is_whole:
        order = np.argsort(flat, axis=None)
        figures = (
            each.reshape(-1)[order].reshape(slot.shape) for each in (slopes, doubts, typical)
        )
        return [_Probed(place, np.asarray, *figures)]

    def index(within: Shape, chosen: Host) -> Shape:
        return tuple(map(int, np.unravel_index(chosen[within], slot.shape)))

    signs = rng.choice(np.array([-1, 1], np.int8), (_DIRECTIONS, count, size))
    along, unsure = (
        np.array([prober.slopes(slot, groups, s) for s in signs]).transpose(1, 2, 0) / size**0.5
    )
    tried = Place(
        place.label, place.output, " that were tried", partial(index, chosen=flat[:, members])
    )
    starts = partial(index, chosen=flat[:, :1].repeat(_DIRECTIONS, 1))
    summed = Place(f"the sums of {place.label}", place.output, " along a random direction", starts)

    def sums(gradient: Host) -> Host:
        found: Host = (compute.widened(gradient).reshape(-1)[flat] * signs).sum(-1).T
        return found / math.sqrt(size)

    return [
        _Probed(tried, lambda g: g.reshape(-1)[flat[:, members]], slopes, doubts, typical),
        _Probed(summed, sums, np.ascontiguousarray(along), unsure, typical[:, :1]),
    ]
