"""Moving a call's arrays to fresh memory.

Where arrays happen to lie can change a time by more than the threshold. Timing many placements
turns that from a bias into noise.
"""

from __future__ import annotations

import random
from typing import Any

import numpy as np

from kernbench.ab.worker import heap
from kernbench.ab.worker.heap import PAGE
from kernbench.arrays import tree
from kernbench.arrays.frameworks.base import MutableFramework
from kernbench.call.binding import Binding
from kernbench.tensors import slots
from kernbench.tensors.slots import Slot


def move(binding: Binding, seed: int) -> tuple[Binding, list[Any]]:
    """Bind the implementation to copies, at offsets that the seed makes equal in both workers.

    While the list that is also returned is kept, the kernel's own allocations move too.
    """
    rng, arguments = random.Random(seed), binding.arguments
    # CUDA's allocator promises 256 bytes, and libraries pick their kernels by that.
    alignment = 64 if binding.device.kind == "cpu" else 256

    def moved(slot: Slot) -> Any:
        framework, layout = slot.framework, slot.layout
        offset = rng.randrange(0, PAGE, alignment)
        movable = slot.is_dense and slot.size and not slots.overlapping(slot, arguments.slots)
        if not (movable and layout and isinstance(framework, MutableFramework)):
            return slot.array
        raw = framework.allocate(slot.nbytes + PAGE, layout.location)
        # An array that the test has misaligned on purpose stays so.
        offset += layout.address % alignment
        skip = (offset - framework.layout(raw).address) % PAGE
        copy = framework.view(raw[skip : skip + slot.nbytes], slot.dtype).reshape(slot.shape)
        tracks_gradients = getattr(slot.array, "requires_grad", False)
        if framework.layout(copy).strides != layout.strides or tracks_gradients:
            return slot.array
        framework.assign(copy, slot.array)
        return copy

    arguments.load(0)
    placed = binding.moved(moved)
    placed.prepare()
    placed.rewind()
    returned = placed.call()
    ballast = [returned, *heap.small_ballast(rng)]
    if binding.device.kind == "cpu":
        results = (leaf for leaf in tree.leaves(returned) if isinstance(leaf, np.ndarray))
        sizes = [slot.nbytes for slot in arguments.slots] + [array.nbytes for array in results]
        ballast += heap.ballast_for(max(sizes, default=0), rng)
    return placed, ballast
