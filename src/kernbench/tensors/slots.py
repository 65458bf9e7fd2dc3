"""The arrays among a call's arguments, and the part that each one plays."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator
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
    is_in_object: bool = False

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


def labels(count: int, named_by: object, keywords: Container[str]) -> list[str]:
    """The names of so many positional arguments."""
    names = signatures.positional_names(named_by) if callable(named_by) else []
    return [
        names[at] if at < len(names) and names[at] not in keywords else f"args[{at}]"
        for at in range(count)
    ]


def find(named: dict[str, Any]) -> dict[object, Slot]:
    """The slot of each array among these arguments, by the array's identity."""
    by_identity: dict[object, Slot] = {}
    in_objects = {id(leaf) for each in _objects(named) for leaf in tree.leaves(each)}
    for label, array in _labelled_arrays(named):
        key, is_in_object = frameworks.identity(array), id(array) in in_objects
        is_numeric = dtypes.is_numeric(frameworks.dtype_of(array))
        if key not in by_identity and (is_numeric or not is_in_object):
            slot = by_identity[key] = _slot(label, array)
            if is_in_object and slot.is_input:
                # The object's other attributes may depend on its values.
                slot.role, slot.is_in_object = Role.CONSTANT, True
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
    marked = list(dict.fromkeys(named(slots, clobbers, "clobbers")))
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
    others = {id(leaf) for each in _objects(arrays) for leaf in tree.leaves(each)}
    listed = (leaf for leaf in tree.leaves(arrays) if frameworks.of(leaf) or id(leaf) not in others)
    keys = [frameworks.of(array) and frameworks.identity(array) for array in listed]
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


def _labelled_arrays(named: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for label, node in named.items():
        for path, leaf in tree.labelled_leaves(node, label):
            # A JAX random key is an array in name only.
            if (framework := frameworks.of(leaf)) and isinstance(framework.dtype(leaf), np.dtype):
                yield path, leaf


def _objects(node: Any, above: tuple[int, ...] = ()) -> Iterator[Any]:
    if tree.is_object(node):
        yield node
    elif id(node) not in above:
        for child in (tree.children(node) or {}).values():
            yield from _objects(child, (*above, id(node)))
