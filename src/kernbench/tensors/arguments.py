"""A call's arguments, and the values that they hold on each draw."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from kernbench.arrays import compute, dtypes, frameworks, signatures, tree
from kernbench.tensors import slots
from kernbench.tensors.derivation import Derived
from kernbench.tensors.draws import Draws, fits
from kernbench.tensors.guards import GuardedBuffer
from kernbench.tensors.slots import Slot
from kernbench.tensors.tracking import Role, TrackedArray
from kernbench.tensors.variations import Draw, Stress


class Arguments:
    def __init__(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        outputs: Any,
        named_by: object,
        clobbers: Any,
    ) -> None:
        self.args, self.kwargs = args, kwargs
        self._by_identity = slots.find(args, kwargs, named_by)
        self.slots = list(self._by_identity.values())
        self._by_id = {id(slot.array): slot for slot in self.slots}
        self.outputs = slots.mark_outputs(self.slots, outputs, kwargs.get("into"))
        self.clobbered = slots.mark_clobbered(self.slots, clobbers, self.outputs)
        self.inputs = [slot for slot in self.slots if slot.is_input]
        self.in_place = [slot for slot in self.inputs if slot.written]
        written = [slot for slot in self.slots if slot.written]
        self.read_only = [
            slot
            for slot in self.inputs
            if not slot.written and not slots.overlapping(slot, written)
        ]
        self.draws = Draws(
            (slot.array for slot in self.inputs if not slot.is_fixed),
            fixed=(slot.array for slot in self.inputs if slot.is_fixed),
        )
        self.redrawn = [slot for slot in self.inputs if slot.home in self.draws.sources]
        self._draw: Draw | None = None
        self._copies: dict[Slot, Any] = {}
        self._fingerprints: dict[tuple[Slot, Draw], object] = {}
        self._workspaces: dict[Slot, Any] = {}

    @property
    def seed(self) -> int | None:
        recipes = (source.recipe for source in self.draws.sources.values())
        return next(
            (r.derivation.seed if isinstance(r, Derived) else r.seed for r in recipes), None
        )

    @property
    def draw(self) -> Draw:
        """The one that is loaded."""
        return self._draw or 0

    @property
    def stress(self) -> Stress | None:
        return self._draw if isinstance(self._draw, Stress) else None

    @cached_property
    def buffers(self) -> dict[GuardedBuffer, list[Slot]]:
        """The guarded arrays that the arguments are, or are views of."""
        homes: dict[TrackedArray, list[Slot]] = {}
        for slot in self.slots:
            if slot.home:
                homes.setdefault(slot.home, []).append(slot)
        return {buffer: held for home, held in homes.items() if (buffer := home.buffer())}

    def slot_of(self, leaf: Any) -> Slot | None:
        if id(leaf) in self._by_id or frameworks.of(leaf) is None:
            return self._by_id.get(id(leaf))
        return self._by_identity.get(frameworks.identity(leaf))

    @property
    def floats(self) -> list[Slot]:
        return [slot for slot in self.inputs if dtypes.is_inexact(slot.dtype)]

    @property
    def widest_float(self) -> dtypes.DType | None:
        floats = [dtypes.real_part(slot.dtype) for slot in self.floats]
        return max(floats, key=lambda dtype: dtype.itemsize, default=None)

    def values(self, slot: Slot) -> Any:
        """An input as it was before the call, on the present draw. Not to be changed."""
        return self._copies[slot] if slot in self._copies else self.draws.current(slot.array)

    def load(self, draw: Draw) -> None:
        """Put a draw into the caller's own arrays, undoing what a kernel wrote in place."""
        if self._draw is None:
            self._remember()
        for slot in self.in_place:
            frameworks.copy_into(slot.array, self._copies[slot])
        if draw != self._draw:
            self.draws.load(draw)
            self._note(draw)

    def restore(self) -> None:
        """Undo whatever a wrong kernel did to the inputs and the workspace."""
        if self._draw is None:
            return
        for slot, copy in self._copies.items():
            if slot not in self.redrawn and (slot.written or not self.holds(slot, slot.array)):
                frameworks.copy_into(slot.array, copy)
        self.draws.load(0)
        self._note(0)
        for slot, values in self._workspaces.items():
            frameworks.copy_into(slot.array, values)

    def restore_clobbered(self) -> None:
        for slot in self.clobbered:
            frameworks.copy_into(slot.array, self._copies[slot])

    def holds(self, slot: Slot, array: Any) -> bool:
        """Whether `array`, the slot's own or a conversion of it, still has the draw's values."""
        return compute.fingerprint(array) == self._fingerprints[self._key(slot)]

    def with_arrays(
        self, array_of: Callable[[Slot], Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments with each array replaced, the same slot by the same object."""
        arrays = {slot: array_of(slot) for slot in self.slots}

        def replace(leaf: Any) -> Any:
            slot = self.slot_of(leaf)
            return leaf if slot is None or arrays[slot] is slot.array else arrays[slot]

        return tree.rebuild_call(self.args, self.kwargs, replace)

    def call_on(self, fn: Callable[..., Any], arrays: dict[Slot, Any]) -> Any:
        return self.bound(fn, arrays)()

    def bound(self, fn: Callable[..., Any], arrays: dict[Slot, Any]) -> Callable[[], Any]:
        """A call of a reference: on these arrays, without those that only the kernel needs."""
        args, kwargs = self.with_arrays(lambda slot: arrays.get(slot, tree.OMIT))
        return partial(fn, *args, **without_unwanted_into(fn, kwargs))

    def _remember(self) -> None:
        """Note the caller's own values, before any kernel has run."""
        self.draws.remember()
        for slot in self.slots:
            if slot.role is Role.SCRATCH:
                values = slot.framework.to_host(slot.array)
                self._workspaces[slot] = values.copy() if values.any() else np.zeros((), slot.dtype)
            elif (
                slot.is_input
                and slot not in self.redrawn
                and (slot not in self.read_only or fits(slot.array))
            ):
                self._copies[slot] = frameworks.clone(slot.array)
        self._note(0)

    def _note(self, draw: Draw) -> None:
        self._draw = draw
        for slot in self.inputs:
            if slot in self.redrawn and slot not in self.read_only:
                self._copies[slot] = frameworks.clone(slot.array)
            if self._key(slot) not in self._fingerprints:
                self._fingerprints[self._key(slot)] = compute.fingerprint(self.values(slot))

    def _key(self, slot: Slot) -> tuple[Slot, Draw]:
        return slot, (self._draw or 0) if slot in self.redrawn else 0


def without_unwanted_into(fn: Callable[..., Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    if "into" not in kwargs or any(p.name == "into" for p in signatures.parameters(fn) or ()):
        return kwargs
    return {key: value for key, value in kwargs.items() if key != "into"}
