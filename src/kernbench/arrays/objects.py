"""Objects of the user's own that hold arrays, such as a KV cache."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from types import ModuleType
from typing import Any

# An encoder's and a decoder's caches, with a list of layers each, take four.
_DEEPEST = 5

Store = list[Any] | dict[Any, Any]


def is_holder(node: Any) -> bool:
    """Whether it is a plain object with an array somewhere among its attributes."""
    return _is_plain(node) and holds_arrays(node)


def holds_arrays(root: Any) -> bool:
    return any(hasattr(type(node), "__dlpack__") for node in _reachable(root))


class SavedObjects:
    """The contents of some lists, dicts and objects, though not the values of their arrays."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self._saved = [
            (root, holds_arrays(root), [(store, _contents(store)) for store in stores])
            for root in roots
            if (stores := list(_stores(root)))
        ]

    @property
    def have_changed(self) -> bool:
        return next(self._changed(), None) is not None

    def restore(self) -> None:
        for store, contents in list(self._changed()):
            store.clear()
            if isinstance(store, dict):
                store.update(contents)
            else:
                store.extend(contents)

    def _changed(self) -> Iterator[tuple[Store, Any]]:
        """One that has never held an array, such as a counter of calls, is the test's affair."""
        for root, held_arrays, stores in self._saved:
            changed = [(store, was) for store, was in stores if _ids(store) != _ids(was)]
            if changed and (held_arrays or holds_arrays(root)):
                yield from changed


def _stores(root: Any) -> Iterator[Store]:
    for node in _reachable(root):
        if isinstance(node, list | dict):
            yield node
        elif _is_plain(node):
            yield vars(node)


def _reachable(root: Any) -> Iterator[Any]:
    level, seen = [root], set[int]()
    for _ in range(_DEEPEST + 1):
        level = [*{id(node): node for node in level if id(node) not in seen}.values()]
        seen.update(map(id, level))
        yield from level
        level = [child for node in level for child in _inside(node)]


def _inside(node: Any) -> Iterable[Any]:
    if isinstance(node, dict):
        return node.values()
    if isinstance(node, list | tuple):
        return node
    return vars(node).values() if _is_plain(node) else ()


def _is_plain(node: Any) -> bool:
    return _may_be_plain(node.__class__) and hasattr(node, "__dict__") and not callable(node)


@cache
def _may_be_plain(kind: type) -> bool:
    """Not an array itself, and not an owner of a resource that a copy would release again."""
    is_special = any(hasattr(kind, name) for name in ("__array__", "__dlpack__", "__del__"))
    is_ours = str(kind.__module__).partition(".")[0] == "kernbench"
    return not (is_special or is_ours or issubclass(kind, ModuleType))


def _contents(store: Store) -> Store:
    return dict(store) if isinstance(store, dict) else list(store)


def _ids(store: Store) -> object:
    if isinstance(store, dict):
        return {key: id(value) for key, value in store.items()}
    return list(map(id, store))
