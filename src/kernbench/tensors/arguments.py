"""A call's arguments, and the values that they hold on each draw."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from kernbench.arrays import chunks, dtypes, frameworks, tree
from kernbench.arrays.dtypes import Host
from kernbench.arrays.frameworks.base import MutableFramework
from kernbench.tensors import slots
from kernbench.tensors.guards import GuardedBuffer
from kernbench.tensors.slots import Slot
from kernbench.tensors.tracking import Role, TrackedArray

# Larger random arrays are drawn again when wanted, and recognised by their checksum.
_LARGEST_KEPT = 32 << 20


class Arguments:
    def __init__(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        outputs: Any,
        named_by: object = None,
    ) -> None:
        self.args, self.kwargs = args, kwargs
        self._by_id = slots.find(args, kwargs, named_by)
        self.slots = list(dict.fromkeys(self._by_id.values()))
        self.outputs = slots.mark_outputs(self.slots, outputs, kwargs.get("into"))
        self.inputs = [slot for slot in self.slots if slot.is_input]
        self.redrawn = [slot for slot in self.inputs if slot.recipe]
        self.in_place = [slot for slot in self.inputs if slot.written]
        written = [slot for slot in self.slots if slot.written]
        self.read_only = [
            slot
            for slot in self.inputs
            if not slot.written and not slots.overlapping(slot, written)
        ]
        self._draw = 0
        self._kept: dict[tuple[Slot, int], Host] = {}
        self._checksums: dict[tuple[Slot, int], int] = {}
        self._workspaces: dict[Slot, Host] = {}

    def remember(self) -> None:
        """Note the caller's own values, before any kernel has run."""
        for slot in self.inputs:
            if self._is_kept(slot):
                self._kept[slot, 0] = slot.framework.to_host(slot.array).copy()
            else:
                assert slot.home is not None
                self._checksums[slot, 0] = slot.home.checksum
        for slot in (slot for slot in self.slots if slot.role is Role.SCRATCH):
            values = slot.framework.to_host(slot.array)
            self._workspaces[slot] = values.copy() if values.any() else np.zeros((), slot.dtype)

    def restore(self) -> None:
        """Undo whatever a wrong kernel did to the inputs and the workspace."""
        self._load(self.inputs, 0)
        for slot, values in self._workspaces.items():
            frameworks.mutable_owner(slot.array).write(slot.array, values)

    @property
    def seed(self) -> int | None:
        return next((slot.recipe.seed for slot in self.redrawn if slot.recipe), None)

    @cached_property
    def buffers(self) -> dict[GuardedBuffer, list[Slot]]:
        """The guarded arrays that the arguments are, or are views of."""
        homes: dict[TrackedArray, list[Slot]] = {}
        for slot in self.slots:
            if slot.home:
                homes.setdefault(slot.home, []).append(slot)
        return {buffer: held for home, held in homes.items() if (buffer := home.buffer())}

    def slot_of(self, leaf: Any) -> Slot | None:
        return self._by_id.get(id(leaf))

    @property
    def widest_float(self) -> dtypes.DType | None:
        floats = [dtypes.real_part(s.dtype) for s in self.inputs if dtypes.is_inexact(s.dtype)]
        return max(floats, key=lambda dtype: dtype.itemsize, default=None)

    def values(self, slot: Slot, draw: int) -> Host:
        """An input's values on that draw. Not to be changed."""
        draw = draw if slot.recipe else 0
        if (slot, draw) in self._kept:
            return self._kept[slot, draw]
        assert slot.recipe is not None
        if self._is_kept(slot):
            return self._kept.setdefault((slot, draw), slot.recipe.values(draw))
        return (
            slot.framework.to_host(slot.array) if draw == self._draw else slot.recipe.values(draw)
        )

    def load(self, draw: int) -> None:
        """Put a draw into the caller's own arrays, undoing what a kernel wrote in place."""
        stale = [*self.redrawn, *self.in_place] if draw != self._draw else self.in_place
        self._load(stale, draw)

    def _load(self, stale: list[Slot], draw: int) -> None:
        for slot in dict.fromkeys(stale):
            if not isinstance(slot.framework, MutableFramework):
                continue
            if not self._is_kept(slot):
                self._redraw_large(slot, slot.framework, draw)
            elif slot.recipe or slot.written or not self.holds(slot, slot.array, draw):
                slot.framework.write(slot.array, self.values(slot, draw))
        self._draw = draw

    def holds(self, slot: Slot, array: Any, draw: int) -> bool:
        """Whether `array`, the slot's own or a conversion of it, still has that draw's values."""
        if self._is_kept(slot):
            return chunks.same_bits(frameworks.to_host(array), self.values(slot, draw))
        return chunks.checksum(frameworks.to_host(array)) == self._checksums[slot, draw]

    def with_arrays(
        self, array_of: Callable[[Slot], Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments with each array replaced, the same slot by the same object."""
        arrays = {slot: array_of(slot) for slot in self.slots}

        def replace(leaf: Any) -> Any:
            slot = self.slot_of(leaf)
            return leaf if slot is None else arrays[slot]

        return tree.rebuild_call(self.args, self.kwargs, replace)

    def call_on_inputs(self, fn: Callable[..., Any], array_of: Callable[[Slot], Any]) -> Any:
        """Call a reference: without the buffers that only the kernel needs."""
        args, kwargs = self.with_arrays(lambda s: array_of(s) if s.is_input else tree.OMIT)
        return fn(*args, **without_unwanted_into(fn, kwargs))

    def _is_kept(self, slot: Slot) -> bool:
        cheap = slot.nbytes <= _LARGEST_KEPT
        return cheap or slot.recipe is None or slot.written or slot.layout is None

    def _redraw_large(self, slot: Slot, framework: MutableFramework, draw: int) -> None:
        assert slot.recipe is not None
        if isinstance(slot.array, np.ndarray):
            values = slot.recipe.values(draw, into=slot.array)
        else:
            values = slot.recipe.values(draw)
            framework.write(slot.array, values)
        if (slot, draw) not in self._checksums:
            self._checksums[slot, draw] = chunks.checksum(values)


def without_unwanted_into(fn: Callable[..., Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    if "into" not in kwargs or any(p.name == "into" for p in slots.parameters(fn) or ()):
        return kwargs
    return {key: value for key, value in kwargs.items() if key != "into"}
