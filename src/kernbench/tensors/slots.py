"""The arrays among a call's arguments, and the part that each one plays."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernbench.arrays import dtypes, frameworks, signatures, tree
from kernbench.arrays.dtypes import DType
from kernbench.arrays.frameworks.base import Framework, Layout
from kernbench.errors import UsageError
from kernbench.tensors import tracking
from kernbench.tensors.tracking import Role, TrackedArray


@dataclass(eq=False)
class Slot:
    """One array. Passing the same memory twice makes one slot."""

    label: str
    array: Any
    framework: Framework
    dtype: DType
    shape: tuple[int, ...]
    layout: Layout | None
    role: Role
    home: TrackedArray | None
    written: bool = False

    @property
    def is_input(self) -> bool:
        return self.role in (Role.INPUT, Role.CONSTANT)

    @property
    def is_fixed(self) -> bool:
        """Whether the test has said that its values must stay."""
        locked = isinstance(self.array, np.ndarray) and not self.array.flags.writeable
        # A broadcast view is read-only by itself.
        return self.role is Role.CONSTANT or (locked and 0 not in self.array.strides)

    @property
    def in_place(self) -> bool:
        return self.is_input and self.written

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def is_dense(self) -> bool:
        return self.layout is not None and self.layout.is_dense


def find(args: tuple[Any, ...], kwargs: dict[str, Any], named_by: object) -> dict[object, Slot]:
    """The slot of each array argument, by the array's identity."""
    by_identity: dict[object, Slot] = {}
    for label, array in _labelled_arrays(args, kwargs, named_by):
        key = frameworks.identity(array)
        if key not in by_identity:
            by_identity[key] = _slot(label, array)
    return by_identity


def mark_outputs(slots: list[Slot], outputs: Any, into: Any) -> list[Slot]:
    """The slots whose contents are the result, in the order the reference returns them."""
    empties = [slot for slot in slots if slot.role is Role.OUTPUT]
    if outputs is None and not any(map(frameworks.of, tree.leaves(into))):
        return empties
    marked = named(slots, into if outputs is None else outputs, "outputs")
    for slot in marked:
        if slot.layout is None:
            raise UsageError(f"{slot.label} is immutable; return the result, without outputs=")
        slot.written = True
    if unlisted := [slot.label for slot in empties if slot not in marked]:
        raise UsageError(
            f"{unlisted[0]} comes from tensors.empty but is not among the outputs, so it would go "
            "unchecked; add it to outputs=, or make it with tensors.scratch"
        )
    return marked


def mark_clobbered(slots: list[Slot], clobbers: Any, outputs: list[Slot]) -> list[Slot]:
    """The inputs that the kernel may destroy. An immutable one needs no care."""
    marked = [] if clobbers is None else named(slots, clobbers, "clobbers")
    for slot in marked:
        if slot in outputs or not slot.is_input:
            raise UsageError(
                f"clobbers= lists {slot.label}, which is an output or workspace; "
                "list only inputs whose values do not matter after the call"
            )
        slot.written = slot.layout is not None
    return [slot for slot in marked if slot.written]


def named(slots: list[Slot], arrays: Any, option: str) -> list[Slot]:
    """The slots of the arrays that an option lists."""
    by_identity = {frameworks.identity(slot.array): slot for slot in slots}
    keys = [frameworks.of(array) and frameworks.identity(array) for array in tree.leaves(arrays)]
    if not by_identity.keys() >= set(keys):
        raise UsageError(
            f"{option}= holds something that is not an array argument of this call; "
            f"list the very arrays that you pass, as in {option}=[x]"
        )
    return [by_identity[key] for key in keys]


def overlapping(slot: Slot, others: list[Slot]) -> list[Slot]:
    layout = slot.layout
    return [
        o for o in others if o is not slot and layout and o.layout and layout.may_overlap(o.layout)
    ]


def _slot(label: str, array: Any) -> Slot:
    framework = frameworks.owner(array)
    dtype = framework.dtype(array)
    if not dtypes.is_numeric(dtype):
        raise UsageError(f"{label} has dtype {dtype}; pass float, complex, integer or bool arrays")
    exact, home = tracking.exact(array), tracking.holding(array)
    source = exact or home
    role = source.role if source else Role.INPUT
    slot = Slot(
        label, array, framework, dtype, tuple(array.shape), frameworks.layout_of(array), role, home
    )
    slot.written = not slot.is_input
    return slot


def _labelled_arrays(
    args: tuple[Any, ...], kwargs: dict[str, Any], named_by: object
) -> Iterator[tuple[str, Any]]:
    names = signatures.positional_names(named_by) if callable(named_by) else []
    labels = [*names, *(f"args[{i}]" for i in range(len(names), len(args)))]
    for label, node in (*zip(labels, args, strict=False), *kwargs.items()):
        for path, leaf in tree.labelled_leaves(node, label):
            # A JAX random key is an array in name only.
            if (framework := frameworks.of(leaf)) and isinstance(framework.dtype(leaf), np.dtype):
                yield path, leaf
