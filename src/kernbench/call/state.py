"""What a call leaves behind besides its result: in its arguments, and in a module's buffers."""

from __future__ import annotations

import copy
from collections.abc import Callable
from numbers import Number
from typing import Any

from kernbench.arrays import compute, frameworks, modules, objects, tree
from kernbench.arrays.objects import SavedObjects

Values = dict[str, Any]
"""Arrays and numbers, by the expression that reaches each, such as `cache.layers[0].keys`."""


def inside(named: dict[str, Any]) -> Values:
    """The arrays in these arguments, and the numbers that stand beside arrays."""
    return {
        path: leaf
        for label, node in named.items()
        if objects.holds_arrays(node)
        for path, leaf in tree.labelled_leaves(node, label)
        if frameworks.of(leaf) or (isinstance(leaf, Number) and not isinstance(leaf, bool))
    }


def fingerprint(value: Any) -> object:
    return compute.fingerprint(value) if frameworks.of(value) else repr(value)


def changed(
    before: dict[str, object], after: Values, mark: Callable[[Any], object] = fingerprint
) -> list[str]:
    """The labels whose values lack their earlier mark. A number that is new is no change."""
    return [
        label
        for label, value in after.items()
        if (label in before or frameworks.of(value)) and before.get(label) != mark(value)
    ]


class KeptState:
    """Gives each call of a kernel its objects and its buffers as they came."""

    def __init__(self, kernel: object, reference: object) -> None:
        self._kernel, self._reference = kernel, reference
        # A function may well call the reference's own module.
        self._buffers = modules.SavedBuffers(kernel, reference)
        self._saved_buffers = {
            label: self._buffers.values[id(buffer)] for label, buffer in self._compared().items()
        }
        self.changes_objects = False
        self.watch({})

    def watch(self, named: dict[str, Any]) -> None:
        """Take these arguments, by their labels, as they are now."""
        self._named = {label: node for label, node in named.items() if not frameworks.of(node)}
        self._objects, self._before = SavedObjects(self._named.values()), inside(self._named)

    def take(self, returned: Any) -> tuple[Any, Values]:
        """After a call: its result, and what it has replaced or, among buffers, changed.

        Both are safe from `restore`, which this calls.
        """
        left = {
            label: buffer.detach().clone()
            for label, buffer in self._compared().items()
            if not _is_same(buffer, self._saved_buffers.get(label))
        }
        if has_changed := self._objects.have_changed:
            self.changes_objects, after = True, inside(self._named)
            moved = {k: v for k, v in after.items() if v is not self._before.get(k)}
            before = {k: fingerprint(v) for k, v in self._before.items() if k in moved}
            left |= {label: moved[label] for label in changed(before, moved)}
            left |= dict.fromkeys(self._before.keys() - after.keys())
        returned = self._apart(returned, has_changed)
        self.restore()
        return returned, left

    def values(self, named: dict[str, Any]) -> Values:
        """All that a reference could change, as it is now."""
        return inside(named) | self._compared()

    def restore(self) -> None:
        self._buffers.restore()
        self.restore_objects()

    def restore_objects(self) -> None:
        self._objects.restore()

    def _compared(self) -> Values:
        """The kernel's buffers under the reference's labels. Any others are its own affair."""
        own, theirs = modules.buffers(self._kernel), modules.buffers(self._reference)
        shapes = ([each.shape for each in side.values()] for side in (own, theirs))
        if own.keys() != theirs.keys() and next(shapes) == next(shapes):
            return dict(zip(theirs, own.values(), strict=True))
        return {label: own.get(label, buffer) for label, buffer in theirs.items()}

    def _apart(self, returned: Any, objects_have_changed: bool) -> Any:
        if not (objects_have_changed or self._buffers.values):
            return returned
        leaves = {id(leaf): leaf for leaf in tree.leaves(returned)}
        shared = {key: leaf.clone() for key, leaf in leaves.items() if self._buffers.holds(leaf)}
        # With its leaves as the memo, this copies only the containers around them.
        return (
            copy.deepcopy(returned, leaves | shared) if shared or objects_have_changed else returned
        )


def _is_same(buffer: Any, saved: Any) -> bool:
    if saved is None or (buffer.dtype, buffer.device) != (saved.dtype, saved.device):
        return False
    return bool(buffer.equal(saved)) or fingerprint(buffer) == fingerprint(saved)
