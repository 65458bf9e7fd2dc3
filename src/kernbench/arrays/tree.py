"""Walking values that nest in lists, tuples, dicts, pytrees, sparse arrays and other objects."""

from __future__ import annotations

import copy
import dataclasses
import sys
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kernbench.arrays import objects, packed, sparse

OMIT = object()
"""Returned by a `rebuild` callback to leave a leaf out."""

Children = dict[Any, Any]
# The ids of the nodes above, since a dataclass may refer to its parent.
Above = tuple[int, ...]

_PLAIN_LEAVES = frozenset({np.ndarray, int, float, bool, str, type(None)})


def children(node: Any) -> Children | None:
    """A node's children by key, position or field, or None for a leaf."""
    if type(node) in _PLAIN_LEAVES:
        return None
    if isinstance(node, dict):
        return node
    if isinstance(node, list | tuple | deque):
        return dict(enumerate(node))
    if _is_dataclass(node):
        names = (field.name for field in dataclasses.fields(node))
        return {name: getattr(node, name) for name in names if hasattr(node, name)}
    if sparse.is_sparse(node):
        return sparse.parts(node) or None
    if packed.is_packed(node):
        return {"bytes": packed.as_bytes(node)}
    if flattened := _as_pytree(node):
        return dict(enumerate(flattened[0]))
    return objects.attributes(node) if objects.is_holder(node) else None


def is_object(node: Any) -> bool:
    """Whether it is walked only because it has arrays among its attributes, as a KV cache has."""
    if isinstance(node, dict | list | tuple) or not objects.is_holder(node):
        return False
    return not (_is_dataclass(node) or sparse.is_sparse(node) or _as_pytree(node))


def leaves(node: Any, above: Above = ()) -> Iterator[Any]:
    if id(node) in above or (found := children(node)) is None:
        yield node
    else:
        for child in found.values():
            yield from leaves(child, (*above, id(node)))


def labelled_leaves(node: Any, label: str, above: Above = ()) -> Iterator[tuple[str, Any]]:
    """Each leaf with the expression that reaches it, such as `layers[0]['w']`."""
    if id(node) in above or (found := children(node)) is None:
        yield label, node
        return
    for key, child in found.items():
        is_field = isinstance(key, str) and not isinstance(node, dict)
        step = f".{key}" if is_field else f"[{key!r}]"
        yield from labelled_leaves(child, label + step, (*above, id(node)))


def rebuild(node: Any, replace: Callable[[Any], Any], above: Above = ()) -> Any:
    """`node` with its leaves replaced. A container that loses all its leaves is left out too."""
    if id(node) in above or (before := children(node)) is None:
        return replace(node)
    after = {key: rebuild(child, replace, (*above, id(node))) for key, child in before.items()}
    if all(after[key] is child for key, child in before.items()):
        return node
    kept = {key: child for key, child in after.items() if child is not OMIT}
    if not kept:
        return OMIT
    if isinstance(node, dict):
        return kept
    if isinstance(node, deque):
        return deque(kept.values(), node.maxlen)
    if isinstance(node, list | tuple):
        if hasattr(node, "_make") and len(kept) == len(before):
            return node._make(kept.values())
        return list(kept.values()) if isinstance(node, list) else tuple(kept.values())
    return _with_fields(node, {key: kept.get(key) for key in before})


def copied(node: Any, replace: Callable[[Any], Any]) -> Any:
    """Like `rebuild`, but every container is a copy, and of the same class."""
    return copy.deepcopy(node, {id(leaf): replace(leaf) for leaf in leaves(node)})


def rebuild_call(
    args: tuple[Any, ...], kwargs: dict[str, Any], replace: Callable[[Any], Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    new_args, new_kwargs = rebuild(args, replace), rebuild(kwargs, replace)
    return () if new_args is OMIT else new_args, {} if new_kwargs is OMIT else new_kwargs


def _with_fields(node: Any, fields: Children) -> Any:
    if _is_dataclass(node) or is_object(node):
        # Not through the constructor, which may check or convert what it is given.
        changed = copy.copy(node)
        for name, value in fields.items():
            object.__setattr__(changed, name, value)
        return changed
    if sparse.is_sparse(node):
        return sparse.with_parts(node, fields)
    if packed.is_packed(node):
        return packed.of_bytes(fields["bytes"])
    return _as_pytree(node)[1].unflatten(fields.values())


def _is_dataclass(node: Any) -> bool:
    return dataclasses.is_dataclass(node) and not isinstance(node, type)


def _as_pytree(node: Any) -> Any:
    """One level of a class that is registered with JAX, and how to put it together again."""
    trees = sys.modules.get("jax.tree_util")
    if trees is None or trees.all_leaves([node]):
        return None
    return trees.tree_flatten(node, is_leaf=lambda child: child is not node)
