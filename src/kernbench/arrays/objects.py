"""Objects of the user's own that hold arrays, such as a KV cache."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache
from types import MemberDescriptorType, ModuleType
from typing import Any

# An encoder's and a decoder's caches, with a list of layers each, take four.
_DEEPEST = 5


def is_holder(node: Any) -> bool:
    """Whether it is a plain object with an array somewhere among its attributes."""
    return is_plain(node) and holds_arrays(node)


def holds_arrays(root: Any) -> bool:
    return any(hasattr(type(node), "__dlpack__") for node in _reachable(root))


def attributes(node: Any) -> dict[str, Any]:
    slots = {
        name: getattr(node, name) for name in slot_names(node.__class__) if hasattr(node, name)
    }
    return slots | getattr(node, "__dict__", {})


class SavedObjects:
    """The contents of some containers and objects, though not the values of their arrays."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self._saved = [
            (root, holds_arrays(root), [(node, _contents(node)) for node in nodes])
            for root in roots
            if (nodes := list(filter(_is_mutable, _reachable(root))))
        ]

    @property
    def have_changed(self) -> bool:
        return next(self._changed(), None) is not None

    def restore(self) -> None:
        for node, contents in list(self._changed()):
            if isinstance(node, dict):
                node.clear()
                node.update(contents)
            elif isinstance(node, list | deque):
                node.clear()
                node.extend(contents.values())
            else:
                for name in attributes(node).keys() - contents.keys():
                    object.__delattr__(node, name)
                for name, value in contents.items():
                    object.__setattr__(node, name, value)

    def _changed(self) -> Iterator[tuple[Any, dict[Any, Any]]]:
        """Yield each changed object with its old contents, unless its root never held an array."""
        for root, held_arrays, nodes in self._saved:
            changed = [(node, was) for node, was in nodes if _ids(_contents(node)) != _ids(was)]
            if changed and (held_arrays or holds_arrays(root)):
                yield from changed


def _reachable(root: Any) -> Iterator[Any]:
    level, seen = [root], set[int]()
    for _ in range(_DEEPEST + 1):
        level = [*{id(node): node for node in level if id(node) not in seen}.values()]
        seen.update(map(id, level))
        yield from level
        level = [child for node in level for child in _contents(node).values()]


def _contents(node: Any) -> dict[Any, Any]:
    if isinstance(node, dict):
        return dict(node)
    if isinstance(node, list | tuple | deque):
        return dict(enumerate(node))
    return attributes(node) if is_plain(node) else {}


def _ids(contents: dict[Any, Any]) -> dict[Any, int]:
    return {key: id(value) for key, value in contents.items()}


def _is_mutable(node: Any) -> bool:
    return isinstance(node, dict | list | deque) or (is_plain(node) and not isinstance(node, tuple))


def is_plain(node: Any) -> bool:
    kind = node.__class__
    return (
        may_be_plain(kind)
        and (hasattr(node, "__dict__") or bool(slot_names(kind)))
        and not callable(node)
    )


@cache
def may_be_plain(kind: type) -> bool:
    """Not an array itself, and not an owner of a resource that a copy would release again."""
    is_special = any(hasattr(kind, name) for name in ("__array__", "__dlpack__", "__del__"))
    is_ours = str(kind.__module__).partition(".")[0] == "kernbench"
    return not (is_special or is_ours or issubclass(kind, ModuleType))


@cache
def slot_names(kind: type) -> list[str]:
    own = (vars(base) for base in kind.__mro__ if "__slots__" in vars(base))
    return [n for names in own for n, v in names.items() if isinstance(v, MemberDescriptorType)]
