"""Judging gradients against central differences, for a reference that has no autograd."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from kernbench.accuracy import explain
from kernbench.accuracy.probing import Prober
from kernbench.accuracy.references.numpy_reference import NumpyReference
from kernbench.accuracy.structure import Shape, Structure
from kernbench.accuracy.verdict import Accepted, Unjudgeable, Wrong
from kernbench.arrays import compute, dtypes, frameworks
from kernbench.arrays import precision as precisions
from kernbench.arrays.dtypes import Host
from kernbench.call.differentiation import Differentiation
from kernbench.call.options import CallOptions

# Elements that the reference may go through for one input. Each probe runs it four times.
_PROBED_ELEMENTS = 1 << 24
_FEWEST_PROBES, _MOST_PROBES = 8, 512
_DIRECTIONS = 8
_ROUNDINGS_OF_LARGE = 8


@dataclass(frozen=True)
class _Probes:
    """An input, as groups that the reference treats apart, such as rows, and their members."""

    order: tuple[int, ...]
    """The input's axes, with those that tell the groups first."""
    members: Host
    """Those that were tried singly, in every group at once."""
    slopes: Host
    doubts: Host
    directions: list[tuple[Host, Host, Host]]
    """Random signs for every element, and each group's slope and doubt along them."""


class Differences:
    """Single elements find a wrong index; random directions cover the rest of each group."""

    def __init__(
        self, forward: NumpyReference, plan: Differentiation, options: CallOptions
    ) -> None:
        self._plan, self._options = plan, options
        # An exponent or a difference of large inputs loses as many roundings as they are large.
        stressed = forward.arguments.floats if forward.arguments.is_stressed else ()
        self._largest = max(
            (float(abs(forward.wide(s)).max(initial=0)) for s in stressed), default=0
        )
        shapes: list[Shape | None] = [slot.shape for slot in plan.input_variables]
        self._structure = Structure(shapes, None, forward.arguments, options, plan)
        prober, rng = Prober(forward, plan), np.random.default_rng(0)
        self._probes = [
            _probe(prober, slot, rng) if slot.size else None for slot in plan.input_variables
        ]

    def shapes(self) -> list[Shape | None]:
        return self._structure.shapes

    def judge(self, returned: Any) -> Accepted:
        accepted = Accepted()
        for index, (output, probes) in enumerate(
            zip(self._structure.outputs(returned), self._probes, strict=True)
        ):
            dtype = self._structure.judged_dtype(index, output, np.dtype(float), 0)
            if probes:
                with np.errstate(all="ignore"):
                    accepted.add(self._judge_one(index, frameworks.to_host(output), dtype, probes))
        return accepted

    def _judge_one(self, index: int, got: Host, dtype: dtypes.DType, probes: _Probes) -> Accepted:
        label, slopes = self._structure.label(index), probes.slopes
        if not np.isfinite(slopes).all():
            raise Unjudgeable(f"the forward reference is not finite, so {label} cannot be checked")
        places = (
            np.arange(got.size).reshape(got.shape).transpose(probes.order).reshape(len(slopes), -1)
        )
        grouped = compute.widened(got).reshape(-1)[places]
        rtol, atol = self._tolerance(dtype, slopes)
        allowed = rtol * np.abs(slopes) + atol + 4 * (probes.doubts + np.median(probes.doubts))
        error = np.nan_to_num(np.abs(grouped[:, probes.members] - slopes), nan=np.inf)
        if count := int(np.count_nonzero(error > allowed)):
            worst = np.unravel_index(np.argmax(np.where(error > allowed, error, 0)), error.shape)
            at = tuple(map(int, np.unravel_index(places[:, probes.members][worst], got.shape)))
            tried = "" if error.size == got.size else " tried"
            raise Wrong(
                f"{count:,} of the {error.size:,} elements{tried} of {label} are wrong\n  worst at "
                f"{list(at)}: got {explain.number(got[at])}, central differences give "
                f"{slopes[worst]:.9g} (allowed error {allowed[worst]:.2g})",
                output=index,
                wrong_count=count,
                worst_index=at,
                got=got[at].item(),
                expected=float(slopes[worst]),
            )
        # Honest errors are a fraction of the tolerance, and add up as a random walk does.
        walk = np.sqrt(np.square(rtol * np.abs(np.nan_to_num(grouped)) + atol).sum(axis=1)) * 0.75
        for signs, along, doubts in probes.directions:
            seen, limit = (grouped * signs).sum(axis=1), walk + 4 * doubts
            for group in np.flatnonzero(~(np.abs(seen - along) <= limit))[:1]:
                first, last = (
                    list(map(int, np.unravel_index(places[group, i], got.shape))) for i in (0, -1)
                )
                raise Wrong(
                    f"elements of {label} are wrong, between {first} and {last}: along a random "
                    f"direction they give {seen[group]:.9g}, central differences "
                    f"{along[group]:.9g} (allowed error {limit[group]:.2g}); "
                    "a PyTorch or JAX reference would say which",
                    output=index,
                )
        peak = float(np.abs(slopes).max())
        smooth = 4 * probes.doubts < 1e-3 * peak
        accepted = Accepted(float(error[smooth].max(initial=0)) / (peak or 1))
        if peak > 4 * probes.doubts.min() and (np.abs(slopes) <= allowed).all():
            accepted.vacuous[label] = explain.vacuous(label, peak, self._options.has_tolerance)
        return accepted

    def _tolerance(self, dtype: dtypes.DType, slopes: Host) -> tuple[float, Host | float]:
        """No backward pass can be shaken, so the forward and the backward roundings multiply."""
        options = self._options
        if options.has_tolerance:
            return options.rtol or 0.0, options.atol or 0.0
        kinds = [dtype, *(slot.dtype for slot in self._plan.dout)]
        precision = max(
            (precisions.of(kind, options.precision) for kind in kinds), key=lambda each: each.eps
        )
        rtol = max(1, precision.roundings) ** 2 * precision.eps
        rtol += _ROUNDINGS_OF_LARGE * self._largest * precision.accumulator.eps
        typical = np.maximum(
            np.sqrt(np.mean(slopes**2)), np.sqrt(np.mean(slopes**2, axis=1, keepdims=True))
        )
        return rtol, rtol * typical + precisions.underflow_floor(dtype, float(typical.max()))


def _probe(prober: Prober, slot: Any, rng: np.random.Generator) -> _Probes:
    groups = prober.groups(slot, rng)
    count, size = groups.count, slot.size // groups.count
    affordable = min(_MOST_PROBES, max(_FEWEST_PROBES, _PROBED_ELEMENTS // 4 // prober.size))
    members, signs = np.arange(size), []
    if size > affordable + _DIRECTIONS:
        members = np.unique([0, size - 1, *rng.integers(0, size, affordable - 2)])
        signs = [rng.choice(np.array([-1, 1], np.int8), (count, size)) for _ in range(_DIRECTIONS)]
    singly = [
        prober.slopes(slot, groups, np.broadcast_to(np.arange(size) == m, (count, size)))
        for m in members
    ]
    slopes, doubts = np.array(singly).transpose(1, 2, 0)
    return _Probes(
        groups.order, members, slopes, doubts, [(s, *prober.slopes(slot, groups, s)) for s in signs]
    )
