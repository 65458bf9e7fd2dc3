"""The arrays among a call's arguments, and the part that each one plays."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernbench.arrays import chunks, dtypes, frameworks, tree
from kernbench.arrays.dtypes import DType
from kernbench.arrays.frameworks.base import Framework, Layout
from kernbench.errors import UsageError
from kernbench.tensors import tracking
from kernbench.tensors.recipes import Recipe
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
    recipe: Recipe | None = None

    @property
    def is_input(self) -> bool:
        return self.role in (Role.INPUT, Role.CONSTANT)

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


def find(args: tuple[Any, ...], kwargs: dict[str, Any], named_by: object) -> dict[int, Slot]:
    """The slot of each array argument, by the array's id."""
    by_identity: dict[object, Slot] = {}
    by_id = {}
    for label, array in _labelled_arrays(args, kwargs, named_by):
        key = frameworks.identity(array)
        if key not in by_identity:
            by_identity[key] = _slot(label, array)
        by_id[id(array)] = by_identity[key]
    _stop_redrawing_shared(list(by_identity.values()))
    return by_id


def mark_outputs(slots: list[Slot], outputs: Any, into: Any) -> list[Slot]:
    """The slots whose contents are the result, in the order the reference returns them."""
    empties = [slot for slot in slots if slot.role is Role.OUTPUT]
    if outputs is None and not any(map(frameworks.of, tree.leaves(into))):
        return empties
    by_identity = {frameworks.identity(slot.array): slot for slot in slots}
    marked = []
    for array in tree.leaves(into if outputs is None else outputs):
        slot = by_identity.get(frameworks.identity(array)) if frameworks.of(array) else None
        if slot is None:
            raise UsageError(
                "outputs= holds something that is not an array argument of this call; "
                "list the very arrays that you pass, as in outputs=[x]"
            )
        if slot.layout is None:
            raise UsageError(f"{slot.label} is immutable; return the result, without outputs=")
        slot.written = True
        marked.append(slot)
    if unlisted := [slot.label for slot in empties if slot not in marked]:
        raise UsageError(
            f"{unlisted[0]} comes from tensors.empty but is not among the outputs, so it would go "
            "unchecked; add it to outputs=, or make it with tensors.scratch"
        )
    return marked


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
    # An array that the test changed after drawing it may have properties that the kernel needs.
    locked = isinstance(array, np.ndarray) and not array.flags.writeable
    if (
        exact
        and exact.recipe
        and not locked
        and exact.checksum == chunks.checksum(framework.to_host(array))
    ):
        slot.recipe = exact.recipe
    return slot


def _stop_redrawing_shared(slots: list[Slot]) -> None:
    """A view keeps its values, so the array under it must keep them too."""
    views = [slot for slot in slots if slot.recipe is None]
    for slot in slots:
        if slot.recipe and overlapping(slot, views):
            slot.recipe = None


def _labelled_arrays(
    args: tuple[Any, ...], kwargs: dict[str, Any], named_by: object
) -> Iterator[tuple[str, Any]]:
    names = positional_names(named_by) if callable(named_by) else []
    labels = [*names, *(f"args[{i}]" for i in range(len(names), len(args)))]
    for label, node in (*zip(labels, args, strict=False), *kwargs.items()):
        for path, leaf in tree.labelled_leaves(node, label):
            # A JAX random key is an array in name only.
            if (framework := frameworks.of(leaf)) and isinstance(framework.dtype(leaf), np.dtype):
                yield path, leaf


def positional_names(fn: Callable[..., Any]) -> list[str]:
    return [p.name for p in parameters(fn) or () if p.kind <= p.POSITIONAL_OR_KEYWORD]


def parameters(fn: Callable[..., Any]) -> list[inspect.Parameter] | None:
    """None where the function is compiled and does not say."""
    try:
        return list(inspect.signature(fn).parameters.values())
    except (TypeError, ValueError):
        return None
