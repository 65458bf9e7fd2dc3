"""Copies of the inputs, which a kernel's first call gets in their place."""

from __future__ import annotations

from typing import Any

from kernbench.accuracy.guards.memory import Buffers
from kernbench.arrays import frameworks
from kernbench.call.binding import Binding
from kernbench.call.call import Call
from kernbench.capture import snapshots
from kernbench.tensors import guards, slots
from kernbench.tensors.guards import GuardedBuffer
from kernbench.tensors.slots import Slot
from kernbench.tensors.sources import fits

# Libraries pick their code, and so their rounding, by an address's remainder of this.
_ALIGNMENT = 64


class InputCopies:
    """A kernel that keeps their addresses is wrong once the inputs themselves have new values.

    Copies in a later call would also refuse a function that the test has bound to its own arrays.
    Such a function writes those arrays, so nothing that is written is copied.
    """

    def __init__(self, binding: Binding, call: Call) -> None:
        self.arrays: dict[Slot, Any] = {}
        self.buffers: Buffers = {}
        if binding.implementation.prepare or call.options.transfers:
            return
        for slot in binding.arguments.redrawn:
            if _can_be_copied(slot, binding):
                copy = snapshots.like(slot.array, self._copy(slot))
                if _traits(copy) == _traits(slot.array):
                    self.arrays[slot] = copy

    def array_of(self, slot: Slot) -> Any:
        return self.arrays.get(slot, slot.array)

    @property
    def are_aligned_alike(self) -> bool:
        return not any(
            (frameworks.address(copy) - frameworks.address(slot.array)) % _ALIGNMENT
            for slot, copy in self.arrays.items()
        )

    def _copy(self, slot: Slot) -> Any:
        """With guards if the input has them."""
        if not (slot.home and slot.home.buffer()):
            return frameworks.clone(slot.array)
        framework = frameworks.mutable_owner(slot.array)
        nbytes = guards.bytes_for(slot.shape, slot.dtype)
        raw = framework.allocate(nbytes, framework.location(slot.array))
        buffer = GuardedBuffer(framework, raw, slot.shape, slot.dtype, len(self.buffers))
        buffer.mend()
        frameworks.copy_into(buffer.array, slot.array)
        self.buffers[buffer] = [slot]
        return buffer.array


def _can_be_copied(slot: Slot, binding: Binding) -> bool:
    """Not a part of a larger array, since a kernel may count on what lies around that."""
    layout = slot.layout
    if not (layout and frameworks.layout_of(binding.arrays[slot])) or slot.written:
        return False
    if layout.location != binding.device.location or not (slot.size and layout.is_dense):
        return False
    if slot.home and slot.home.layout:
        is_whole = slot.home.layout.extent == layout.extent
    else:
        framework = frameworks.mutable_owner(slot.array)
        is_whole = framework.as_bytes(framework.memory(slot.array)).nbytes == slot.nbytes
    return is_whole and not slots.overlapping(slot, binding.arguments.slots) and fits(slot.array)


def _traits(array: Any) -> object:
    """All but its address that a kernel, or a compiler's cache, could tell an array by."""
    layout = frameworks.mutable_owner(array).layout(array)
    steps = [step for n, step in zip(layout.shape, layout.strides, strict=True) if n > 1]
    asked = ("is_inference", "is_conj", "is_neg", "is_shared")
    flags = [getattr(array, name, bool)() for name in asked]
    has_gradient = getattr(array, "is_leaf", False) and array.grad is not None
    return type(array), array.dtype, steps, flags, has_gradient, [*getattr(array, "__dict__", ())]
