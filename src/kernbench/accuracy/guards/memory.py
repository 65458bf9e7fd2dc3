"""Watching what a kernel does to memory other than its outputs."""

from __future__ import annotations

import math
from collections.abc import Container, Iterable
from typing import Any

import numpy as np

from kernbench.accuracy.verdict import Wrong
from kernbench.arrays import compute, frameworks
from kernbench.arrays.dtypes import Host
from kernbench.arrays.frameworks.base import MutableFramework
from kernbench.call.binding import Binding
from kernbench.tensors import markers
from kernbench.tensors.guards import GUARD_BYTES, GuardedBuffer
from kernbench.tensors.slots import Slot

Buffers = dict[GuardedBuffer, list[Slot]]
_ALL_ONES = markers.repeated_byte(np.dtype(np.uint8), 0xFF)
_BOTH_SIDES = (
    "make both sides change it, or list it in outputs=[...] and let the reference return it; "
    "if its values do not matter after the call, list it in clobbers=[...]"
)


class Surroundings:
    """The memory around a call's arguments, as it is before the call."""

    def __init__(self, binding: Binding, of_copies: Buffers | None = None) -> None:
        self._binding = binding
        self._buffers = binding.arguments.buffers | (of_copies or {})
        # Around a view lies the rest of its array, which the guard bands do not cover.
        self._around_views = {
            buffer: frameworks.to_host(buffer.array).copy()
            for buffer, slots in binding.arguments.buffers.items()
            if any(s.written for s in slots)
            and not any(s.home and s.layout == s.home.layout for s in slots)
        }

    def mend(self) -> None:
        """So that the next implementation is not blamed for this one's stray writes."""
        for buffer in self._buffers:
            buffer.mend()
        for buffer, before in self._around_views.items():
            frameworks.mutable_owner(buffer.array).write(buffer.array, before)

    def require_intact(self) -> None:
        for buffer, slots in self._buffers.items():
            _require_guards(buffer, slots[0])
        for buffer, before in self._around_views.items():
            views = [slot for slot in self._buffers[buffer] if slot.written]
            _require_only_views_written(buffer, before, views)
        if label := changed_input(self._binding):
            raise Wrong(
                f"it changed its input {label}; if it works in place, pass outputs=[{label}]; "
                f"if it may destroy it, pass clobbers=[{label}]; "
                "and if that is workspace, use tensors.scratch"
            )


def changed_input(binding: Binding) -> str | None:
    """The label of an input that was only to be read, and no longer holds its values."""
    for slot in binding.arguments.read_only:
        array = binding.arrays[slot]
        if frameworks.layout_of(array) and not binding.arguments.holds(slot, array):
            return slot.label
    return None


def require_no_other_state(binding: Binding, left: Iterable[str]) -> None:
    """`left` has the labels of the buffers, and of the parts of objects, that a call changed."""
    arguments = binding.arguments
    for label in (each for each in left if each not in arguments.state):
        if not arguments.is_spared(label):
            raise Wrong(f"it changed {label}, which the reference leaves as it is; {_BOTH_SIDES}")


def untouched_state(binding: Binding, left: Container[str]) -> str:
    """A line for a refusal, if the kernel has not changed something that the reference does."""
    arguments = binding.arguments
    written = {s.label for s in arguments.updated if not arguments.holds(s, binding.arrays[s])}
    for label in (each for each in arguments.state if each not in left and each not in written):
        return f"\n  only the reference changes {label}; {_BOTH_SIDES}"
    return ""


def turn_guards(binding: Binding, turn: int) -> None:
    """Write that turn's values into the guards of the dtypes that need more than one."""
    for buffer in binding.arguments.buffers:
        if markers.takes_turns(buffer.dtype):
            buffer.mend(turn)


def spoil_free_memory(binding: Binding, shapes: list[tuple[int, ...] | None]) -> None:
    """Poison the blocks that the kernel's allocator will hand out next.

    They may hold the right answer from an earlier call, which would hide unwritten elements.
    """
    if binding.arguments.outputs or not binding.arrays:
        return
    location, framework = frameworks.home(list(binding.arrays.values()))
    if not isinstance(framework, MutableFramework) or framework.name == "cupy":
        return
    itemsizes = {slot.dtype.itemsize for slot in binding.arguments.inputs}
    for nbytes in {
        math.prod(shape) * itemsize
        for shape in shapes
        if shape is not None
        for itemsize in itemsizes
    }:
        # Allocators keep several small blocks of a size; the host's returns large ones zeroed.
        count = 8 if nbytes < 1 << 16 else 2 if nbytes < 32 << 20 else int(location != "cpu")
        if nbytes > 1 << 28:
            count = min(count, (binding.device.free_bytes() or 0) // (2 * nbytes))
        blocks = [_allocate(framework, nbytes, location) for _ in range(count)]
        for block in blocks:
            framework.write(block, _ALL_ONES)
        del blocks


def _allocate(framework: MutableFramework, nbytes: int, location: str) -> Any:
    if framework.name == "numpy":
        return np.empty(nbytes, np.uint8)
    return framework.allocate(nbytes, location)


def _require_guards(buffer: GuardedBuffer, slot: Slot) -> None:
    for band, side in ((buffer.after, "past the end"), (buffer.before, "before the start")):
        touched = np.flatnonzero(frameworks.to_host(band) != buffer.band)
        if touched.size:
            count = np.unique(touched // buffer.array.itemsize).size
            many = "at least " if touched[-1] - touched[0] > GUARD_BYTES - 16 else ""
            raise Wrong(f"it wrote {many}{count} element(s) {side} of {slot.label}")


def _require_only_views_written(buffer: GuardedBuffer, before: Host, views: list[Slot]) -> None:
    now = frameworks.to_host(buffer.array)
    for view in views:
        assert view.layout is not None
        place = (view.layout.address - frameworks.address(buffer.array), view.layout.strides)
        earlier, present = (
            np.ndarray(view.shape, view.dtype, a.reshape(-1).view(np.uint8), *place)
            for a in (before, now)
        )
        earlier[...] = present
    if compute.fingerprint(before) != compute.fingerprint(now):
        raise Wrong(f"it wrote outside {views[0].label}, into the array that it is a view of")
