"""Judging a backward kernel against central differences of the forward reference."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernbench.accuracy import explain, structure
from kernbench.accuracy.reference import split_outputs, widened
from kernbench.accuracy.verdict import Accepted, Wrong
from kernbench.arrays import dtypes, frameworks, tree
from kernbench.arrays import precision as precisions
from kernbench.arrays.dtypes import Host
from kernbench.call.options import CallOptions
from kernbench.errors import UsageError
from kernbench.tensors import slots
from kernbench.tensors.arguments import Arguments, without_unwanted_into
from kernbench.tensors.slots import Slot
from kernbench.tensors.tracking import Role

_STEP = 1e-5
_PROBED_ELEMENTS = 1 << 21
_DIRECTIONS = 6


@dataclass(frozen=True)
class Differentiation:
    """Which arguments are the output's gradients, and which the kernel differentiates for."""

    forward: Callable[..., Any]
    dout: list[Slot]
    wrt: list[Slot]

    @classmethod
    def plan(
        cls, forward: Callable[..., Any], arguments: Arguments, dout: Any, wrt: Any
    ) -> Differentiation:
        seeds = (
            _spare_inputs(forward, arguments) if dout is None else _named(dout, "dout", arguments)
        )
        variables = [
            slot
            for slot in arguments.inputs
            if slot.role is Role.INPUT and dtypes.is_inexact(slot.dtype) and slot not in seeds
        ]
        if wrt is not None:
            variables = _named(wrt, "wrt", arguments)
        if not variables or any(slot.dtype.kind == "c" for slot in variables):
            raise UsageError("kerncheck.grad needs real float inputs; name them in wrt=[...]")
        return cls(forward, seeds, variables)


class Gradients:
    """Single elements find a wrong index; random directions cover every element at once."""

    def __init__(
        self, plan: Differentiation, arguments: Arguments, draw: int, options: CallOptions
    ) -> None:
        self._plan, self._arguments, self._options = plan, arguments, options
        self._values = {slot: widened(arguments.values(slot, draw)) for slot in arguments.inputs}
        self._centre = self._forward()
        self._seeds = [self._values[s] for s in plan.dout] or list(map(np.ones_like, self._centre))
        if [seed.shape for seed in self._seeds] != [output.shape for output in self._centre]:
            raise UsageError(
                f"the forward reference gives shapes {[o.shape for o in self._centre]}, but the "
                f"output gradients have {[s.shape for s in self._seeds]}; name them in dout=[...]"
            )
        rng = np.random.default_rng(draw)
        self._probes = [self._probe(slot, rng) for slot in plan.wrt]

    def names(self) -> None:
        return None

    def shapes(self) -> list[tuple[int, ...]]:
        return [slot.shape for slot in self._plan.wrt]

    def judge(self, outputs: list[Any], hosts: list[Host]) -> Accepted:
        accepted = Accepted()
        for index, (slot, probes) in enumerate(zip(self._plan.wrt, self._probes, strict=True)):
            like = self._values[slot]
            dtype = structure.judged_dtype(
                index, outputs, hosts[index], like, self._arguments, self._options
            )
            if slot.size:
                with np.errstate(all="ignore"):
                    self._judge_one(index, slot, hosts[index], dtype, probes, accepted)
        return accepted

    def _judge_one(
        self,
        index: int,
        slot: Slot,
        got: Host,
        dtype: dtypes.DType,
        probes: _Probes,
        accepted: Accepted,
    ) -> None:
        label, flat = f"the gradient for {slot.label}", widened(got).reshape(-1)
        if not np.isfinite([*probes.slopes, *probes.along]).all():
            raise Wrong(f"the forward reference is not finite, so {label} cannot be checked")
        rtol, atol = self._options.rtol, self._options.atol
        explicit = rtol is not None or atol is not None
        typical = float(np.sqrt(np.mean(probes.slopes**2)))
        if not explicit:
            precision = precisions.of(dtype, self._options.precision)
            rtol = precision.roundings**2 * precision.eps
            atol = rtol * typical
        rtol, atol = rtol or 0.0, atol or 0.0
        doubts = probes.doubts + np.median(probes.doubts)
        allowed = rtol * np.abs(probes.slopes) + atol + 4 * doubts
        error = np.nan_to_num(np.abs(flat[probes.positions] - probes.slopes), nan=np.inf)
        if (error > allowed).any():
            worst = int(np.argmax(np.where(error > allowed, error, 0)))
            at = np.unravel_index(probes.positions[worst], slot.shape)
            raise Wrong(
                f"{np.count_nonzero(error > allowed):,} of the {error.size:,} elements tried of "
                f"{label} are wrong\n  worst at {list(map(int, at))}: got "
                f"{explain.number(got[at])}, central differences give {probes.slopes[worst]:.9g} "
                f"(allowed error {allowed[worst]:.2g})"
            )
        for direction, slope in zip(probes.directions, probes.along, strict=True):
            limit = 2 * np.sqrt(slot.size) * (rtol * typical + atol) + 4 * probes.doubt_along
            if not abs(flat @ direction - slope) <= limit:
                raise Wrong(
                    f"{label} is wrong outside the {error.size:,} elements tried singly: along a "
                    f"random direction it gives {flat @ direction:.9g}, central differences "
                    f"{slope:.9g} (allowed error {limit:.2g}); try a smaller size to find where"
                )
        peak = float(np.abs(probes.slopes).max())
        if peak > 4 * probes.doubts.min() and (np.abs(probes.slopes) <= allowed).all():
            accepted.vacuous[index] = explain.vacuous(label, peak, explicit)
        smooth = 4 * probes.doubts < 1e-3 * peak
        accepted.error = max(accepted.error, float(error[smooth].max(initial=0)) / (peak or 1))

    def _probe(self, slot: Slot, rng: np.random.Generator) -> _Probes:
        x = self._values[slot].reshape(-1)
        step = _STEP * (float(np.median(np.abs(x))) or 1.0) if x.size else 0.0
        count = max(8, min(512, _PROBED_ELEMENTS // max(1, x.size)))
        positions, directions = np.arange(x.size), []
        if x.size > count:
            positions = np.unique([0, x.size - 1, *rng.integers(0, x.size, count - 2)])
            directions = [
                rng.choice(np.array([-1, 1], np.int8), x.size) for _ in range(_DIRECTIONS)
            ]
        singly = np.array([self._slope(x, at, step, step) for at in positions]).reshape(-1, 2)
        along = np.array([self._slope(x, slice(None), step * d, step) for d in directions]).reshape(
            -1, 2
        )
        return _Probes(
            positions,
            singly[:, 0],
            singly[:, 1],
            directions,
            along[:, 0],
            along[:, 1].max(initial=0),
        )

    def _slope(self, x: Host, where: Any, shift: Any, step: float) -> tuple[float, float]:
        """The derivative, and how far it may be off: much, at a kink such as relu's."""
        start, change = np.copy(x[where]), {}
        noise = 0.0
        for fraction in (-1, -0.5, 0.5, 1):
            x[where] = start + fraction * shift
            change[fraction] = 0.0
            for seed, output, centre in zip(
                self._seeds, self._forward(), self._centre, strict=True
            ):
                moved = output - centre
                change[fraction] += float(np.vdot(seed, moved))
                noise = max(noise, float(np.linalg.norm((seed * centre)[moved != 0])))
        x[where] = start
        coarse, fine = (change[1] - change[-1]) / (2 * step), (change[0.5] - change[-0.5]) / step
        bend = (change[1] + change[-1] - 4 * (change[0.5] + change[-0.5])) / step
        doubt = abs(coarse - fine) + abs(bend) + 4 * 2.0**-52 * noise / step
        return (4 * fine - coarse) / 3, doubt

    def _forward(self) -> list[Host]:
        def argument(slot: Slot) -> Any:
            wanted = slot.is_input and slot not in self._plan.dout
            return self._values[slot].copy() if wanted else tree.OMIT

        args, kwargs = self._arguments.with_arrays(argument)
        forward = self._plan.forward
        with np.errstate(all="ignore"):
            returned = forward(*args, **without_unwanted_into(forward, kwargs))
        return [np.asarray(frameworks.to_host(o), np.float64) for o in split_outputs(returned)]


@dataclass(frozen=True)
class _Probes:
    positions: Host
    slopes: Host
    doubts: Host
    directions: list[Host]
    along: Host
    doubt_along: float


def _named(arrays: Any, option: str, arguments: Arguments) -> list[Slot]:
    found = [arguments.slot_of(array) for array in tree.leaves(arrays)]
    named = [slot for slot in found if slot is not None and slot.is_input]
    if len(named) != len(found):
        raise UsageError(
            f"{option}= holds something that is not an input; list arrays that you pass"
        )
    return named


def _spare_inputs(forward: Callable[..., Any], arguments: Arguments) -> list[Slot]:
    """The trailing positional inputs that the forward reference has no required parameter for."""
    parameters = slots.parameters(forward) or []
    required = sum(p.kind <= p.POSITIONAL_OR_KEYWORD and p.default is p.empty for p in parameters)
    if isinstance(forward, np.ufunc):
        required = forward.nin
    given, _ = arguments.with_arrays(lambda slot: slot.array if slot.is_input else tree.OMIT)
    spare = map(arguments.slot_of, tree.leaves(given[required:] if required else ()))
    return [slot for slot in spare if slot is not None]
