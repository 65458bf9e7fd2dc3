"""Copies of the arguments, which a kernel's first call gets in their place."""

from __future__ import annotations

from typing import Any

from kernbench.accuracy.guards.memory import Buffers
from kernbench.arrays import compute, frameworks
from kernbench.call.binding import Binding
from kernbench.call.call import Call
from kernbench.capture import snapshots
from kernbench.tensors import guards, slots
from kernbench.tensors.guards import GuardedBuffer
from kernbench.tensors.slots import Slot
from kernbench.tensors.sources import fits

# Libraries pick their code, and so their rounding, by an address's remainder of this.
_ALIGNMENT = 64


class ArgumentCopies:
    """A kernel that keeps their addresses is then wrong on the arguments themselves.

    The other order would also refuse a function that the test has bound to its own arrays.
    """

    def __init__(self, binding: Binding, call: Call) -> None:
        self._binding = binding
        self._arrays: dict[Slot, Any] = {}
        self.buffers: Buffers = {}
        for serial, slot in enumerate(_worth_copying(binding, call)):
            if fits(slot.array):
                buffer, array = _guarded_like(slot, serial)
                if _traits(array) == _traits(slot.array):
                    frameworks.copy_into(array, slot.array)
                    self._arrays[slot], self.buffers[buffer] = array, [slot]

    def array_of(self, slot: Slot) -> Any:
        return self._arrays.get(slot, slot.array)

    def poison_originals(self) -> None:
        if any(slot.written for slot in self._arrays):
            self._binding.poison_outputs(0)

    def were_originals_written(self) -> bool:
        """Whether a call since `poison_originals` wrote them, though it was given the copies."""
        arrays = [self._binding.arrays[slot] for slot in self._arrays if slot.written]
        left = list(map(compute.fingerprint, arrays))
        self._binding.load(0)
        self.poison_originals()
        return left != list(map(compute.fingerprint, arrays))


def _worth_copying(binding: Binding, call: Call) -> list[Slot]:
    """The arrays whose contents change between calls. `prepare=` may keep their addresses."""
    arguments, plan = binding.arguments, call.differentiation
    given = plan.forward[binding.name] if plan and plan.is_derived else binding.implementation
    if given.prepare or call.options.transfers or not arguments.redrawn:
        return []
    return [
        slot
        for slot in dict.fromkeys([*arguments.redrawn, *arguments.in_place, *arguments.outputs])
        if slot.layout and slot.layout.location == binding.device.location
        if frameworks.layout_of(binding.arrays[slot]) and slot.size and not slot.is_in_object
        if slot.is_dense and _fills_its_memory(slot)
        if not slots.overlapping(slot, arguments.slots)
    ]


def _fills_its_memory(slot: Slot) -> bool:
    """A kernel may count on what lies around a part of a larger array, such as padding."""
    if slot.home and slot.home.layout and slot.layout:
        return slot.home.layout.extent == slot.layout.extent
    framework = frameworks.mutable_owner(slot.array)
    return bool(framework.as_bytes(framework.memory(slot.array)).nbytes == slot.nbytes)


def _guarded_like(slot: Slot, serial: int) -> tuple[GuardedBuffer, Any]:
    """Allocate an array with the slot's strides and alignment, and give its buffer too."""
    layout, framework = slot.layout, frameworks.mutable_owner(slot.array)
    assert layout is not None
    axes = sorted(range(len(slot.shape)), key=lambda at: (-layout.strides[at], slot.shape[at] == 1))
    shape = tuple(slot.shape[axis] for axis in axes)
    skip = layout.address % _ALIGNMENT // slot.dtype.itemsize * slot.dtype.itemsize
    raw = framework.allocate(skip + guards.bytes_for(shape, slot.dtype), layout.location)[skip:]
    buffer = GuardedBuffer(framework, raw, shape, slot.dtype, serial)
    buffer.mend()
    array = buffer.array
    for axis in range(len(axes)):
        if (found := axes.index(axis)) != axis:
            array = array.swapaxes(axis, found)
            axes[axis], axes[found] = axes[found], axes[axis]
    return buffer, snapshots.like(slot.array, array)


def _traits(array: Any) -> object:
    """All but its address that a kernel, or a compiler's cache, could tell an array by."""
    layout = frameworks.mutable_owner(array).layout(array)
    steps = [step for n, step in zip(layout.shape, layout.strides, strict=True) if n > 1]
    flags = [getattr(array, name, bool)() for name in ("is_inference", "is_conj", "is_neg")]
    return type(array), array.dtype, steps, flags, list(getattr(array, "__dict__", ()))
