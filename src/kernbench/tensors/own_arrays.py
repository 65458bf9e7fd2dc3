"""Which arrays of the test's own making may be given other values."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from kernbench.arrays import compute, dtypes, frameworks
from kernbench.arrays.compute import Array
from kernbench.tensors import tracking
from kernbench.tensors.slots import Slot
from kernbench.tensors.sources import fits
from kernbench.tensors.tracking import Role

TIED_TO_FIXED = "it shares its memory or its origin with an array that must keep its values"

_MAPS = Path("/proc/self/maps")


def why_fixed(array: Any, slots: list[Slot]) -> str | None:
    """Why an array may not be scaled, if it may not. `slots` are those of its call."""
    layout, dtype = frameworks.layout_of(array), frameworks.dtype_of(array)
    sharing = [
        slot
        for slot in slots
        if slot.array is array or (layout and slot.layout and layout.may_overlap(slot.layout))
    ]
    tracked = tracking.exact(array) or tracking.holding(array)
    if any(slot.is_in_object for slot in sharing):
        return "it is inside an object"
    if tracked and tracked.role is Role.CONSTANT:
        return "it is a constant"
    if not dtypes.is_inexact(dtype):
        return "the test's own integers may be indices"
    if layout and not _is_private(array):
        return "it is read-only, or mapped from a file"
    if any(slot.is_fixed or not slot.is_input or slot.dtype != dtype for slot in sharing):
        return TIED_TO_FIXED
    if not fits(array):
        return "there is no room for a copy to put back"
    values = compute.computable(array)
    if _are_whole(compute.spaced(values, 1024)) and _are_whole(values):
        return "it holds only whole numbers, which may be indices or a mask"
    return None


@np.errstate(invalid="ignore")
def _are_whole(values: Array) -> bool:
    wide = compute.widened(values)
    return not compute.is_complex(wide) and not bool((abs(wide - wide.round()) > 0).any())


def _is_private(array: Any) -> bool:
    """Whether a write to it neither faults nor reaches a file."""
    if isinstance(array, np.ndarray):
        memory = frameworks.owner(array).memory(array)
        if isinstance(memory, np.memmap) or not array.flags.writeable:
            return False
        is_borrowed = not memory.flags.owndata
    else:
        is_borrowed = getattr(array, "is_cpu", False) and not array.untyped_storage().resizable()
    if not (is_borrowed and _MAPS.exists()):
        return True
    address = frameworks.address(array)
    for span, rights, *_ in map(bytes.split, _MAPS.read_bytes().splitlines()):
        start, stop = (int(end, 16) for end in span.split(b"-"))
        if start <= address < stop:
            return b"w" in rights and b"p" in rights
    return True
