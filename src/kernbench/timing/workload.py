"""A bound implementation as the timers see it: calls to make, and what to undo between them."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

from kernbench.arrays import compute
from kernbench.arrays.objects import SavedObjects
from kernbench.call.binding import Binding
from kernbench.tensors import slots
from kernbench.tensors.slots import Slot

# Half of a small L1, so that a restored copy is as warm as the one buffer would be.
_ROTATION_BYTES = 16 << 10
_MOST_COPIES = 64


class Workload:
    def __init__(self, binding: Binding, flush: Callable[[], None] | None) -> None:
        self.binding = binding
        self.synchronize = binding.device.synchronize
        self.cold = flush is not None
        self._flush = flush
        binding.load(0)
        self._pristine = {
            slot: binding.writer(slot).clone(binding.arrays[slot])
            for slot in binding.arguments.in_place
        }
        self._rotation = [binding.arrays]
        if self._pristine and self._can_rotate():
            self._rotation = self._copies()
        self._restores: list[Callable[[], None]] = [
            partial(binding.writer(slot).assign, arrays[slot], pristine)
            for arrays in self._rotation
            for slot, pristine in self._pristine.items()
        ]
        self.arguments = [
            binding.arguments.with_arrays(arrays.__getitem__) for arrays in self._rotation
        ]
        if binding.state.changes_objects:
            [(args, kwargs)] = self.arguments
            self._restores.append(SavedObjects([*args, *kwargs.values()]).restore)
        self.calls = [partial(binding.fn, *args, **kwargs) for args, kwargs in self.arguments]

    @property
    def needs_reset(self) -> bool:
        return self.cold or bool(self._restores) or self.binding.needs_rewind

    @property
    def restoring(self) -> str | None:
        """How an in-place kernel gets its inputs back, for the row."""
        if not self._restores:
            return None
        return "singly" if len(self.calls) == 1 else f"{len(self.calls)} copies"

    def reset(self) -> None:
        """Restore the inputs and then flush the cache, since restoring would warm it again."""
        for restore in self._restores:
            restore()
        self.binding.rewind()
        if self._flush:
            self._flush()
        if self.needs_reset:
            self.synchronize()

    def run(self, calls: int) -> None:
        """Make `calls` calls one after another, and wait for the last."""
        with self.binding.running():
            for _ in range(calls):
                self.reset()
                self.calls[0]()
        self.synchronize()

    def batched(self, calls: int) -> Workload:
        """A workload whose one call makes `calls` calls of this one."""
        other, [call] = copy.copy(self), self.calls

        def batch() -> None:
            for _ in range(calls):
                call()

        other.calls = [partial(batch)]
        return other

    def _can_rotate(self) -> bool:
        binding, arguments = self.binding, self.binding.arguments
        return (
            not (self.cold or binding.state.changes_objects)
            and binding.device.kind == "cpu"
            and binding.implementation.prepare is None
            and 0 < 2 * sum(slot.nbytes for slot in arguments.in_place) <= _ROTATION_BYTES
            and all(
                s.is_dense and not slots.overlapping(s, arguments.slots) for s in self._pristine
            )
        )

    def _copies(self) -> list[dict[Slot, Any]]:
        binding = self.binding
        fitting = min(_MOST_COPIES, _ROTATION_BYTES // sum(slot.nbytes for slot in self._pristine))
        rotation = [
            binding.arrays | {s: binding.writer(s).clone(a) for s, a in self._pristine.items()}
            for _ in range(1 << (fitting.bit_length() - 1))
        ]
        # A kernel that has kept the first buffer's address would run on, and drift, there.
        args, kwargs = binding.arguments.with_arrays(rotation[0].__getitem__)
        with binding.running():
            binding.fn(*args, **kwargs)
        follows_its_arguments = all(
            compute.fingerprint(binding.arrays[slot]) == compute.fingerprint(pristine)
            for slot, pristine in self._pristine.items()
        )
        return rotation if follows_its_arguments else [binding.arrays]
