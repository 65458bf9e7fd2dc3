"""Watching what a kernel does to memory other than its outputs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kernbench.accuracy.verdict import Wrong
from kernbench.binding import Binding
from kernbench.tensors import chunks, frameworks, ledger, markers
from kernbench.tensors.dtypes import Host
from kernbench.tensors.frameworks.base import MutableFramework
from kernbench.tensors.ledger import Entry
from kernbench.tensors.slots import Slot

_ALL_ONES = markers.repeated_byte(np.dtype(np.uint8), 0xFF)


class Surroundings:
    """The memory around a call's arguments, as it is before the call."""

    def __init__(self, binding: Binding) -> None:
        self._binding = binding
        self._homes: dict[Entry, list[Slot]] = {}
        for slot in binding.arguments.slots:
            if slot.home and slot.home.buffer:
                self._homes.setdefault(slot.home, []).append(slot)
        # Around a view lies the rest of its array, which the guard bands do not cover.
        self._around_views = {
            home: frameworks.to_host(home.array).copy()
            for home, slots in self._homes.items()
            if any(s.written for s in slots) and not any(s.layout == home.layout for s in slots)
        }

    def require_intact(self, draw: int) -> None:
        for home, slots in self._homes.items():
            _require_guards(home, slots[0])
        for home, before in self._around_views.items():
            _require_only_views_written(home, before, [s for s in self._homes[home] if s.written])
        arguments = self._binding.arguments
        for slot in arguments.read_only:
            array = self._binding.arrays[slot]
            if ledger.layout_of(array) and not arguments.holds(slot, array, draw):
                raise Wrong(
                    f"it changed its input {slot.label}; if it works in place, "
                    f"pass outputs=[{slot.label}], and if that is workspace, use tensors.scratch"
                )


def spoil_free_memory(binding: Binding, shapes: list[tuple[int, ...]]) -> None:
    """Poison the blocks that the kernel's allocator will hand out next.

    They may hold the right answer from an earlier call, which would hide unwritten elements.
    """
    if binding.arguments.outputs or not binding.arrays:
        return
    location, framework = frameworks.home(list(binding.arrays.values()))
    if not isinstance(framework, MutableFramework) or framework.name == "cupy":
        return
    itemsizes = {slot.dtype.itemsize for slot in binding.arguments.inputs}
    for nbytes in {math.prod(shape) * itemsize for shape in shapes for itemsize in itemsizes}:
        # Allocators keep several small blocks of a size; the host's returns large ones zeroed.
        count = 8 if nbytes < 1 << 16 else 2 if nbytes < 32 << 20 else int(location != "cpu")
        blocks = [_allocate(framework, nbytes, location) for _ in range(count)]
        for block in blocks:
            framework.write(block, _ALL_ONES)
        del blocks


def _allocate(framework: MutableFramework, nbytes: int, location: str) -> Any:
    if framework.name == "numpy":
        return np.empty(nbytes, np.uint8)
    return framework.allocate(nbytes, location)


def _require_guards(home: Entry, slot: Slot) -> None:
    buffer = home.buffer
    assert buffer is not None
    assert home.layout is not None
    for band, side in ((buffer.after, "past the end"), (buffer.before, "before the start")):
        touched = np.flatnonzero(frameworks.to_host(band) != buffer.band)
        if touched.size:
            buffer.mend()
            count = np.unique(touched // home.layout.dtype.itemsize).size
            many = "at least " if touched[-1] - touched[0] > ledger.GUARD_BYTES - 16 else ""
            raise Wrong(f"it wrote {many}{count} element(s) {side} of {slot.label}")


def _require_only_views_written(home: Entry, before: Host, views: list[Slot]) -> None:
    assert home.layout is not None
    now = frameworks.to_host(home.array)
    for view in views:
        assert view.layout is not None
        place = (view.layout.address - home.layout.address, view.layout.strides)
        earlier, present = (
            np.ndarray(view.shape, view.dtype, a.reshape(-1).view(np.uint8), *place)
            for a in (before, now)
        )
        earlier[...] = present
    if not chunks.same_bits(before, now):
        raise Wrong(f"it wrote outside {views[0].label}, into the array that it is a view of")
