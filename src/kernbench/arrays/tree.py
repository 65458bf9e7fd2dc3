"""Walking arguments that nest in lists, tuples and dicts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

OMIT = object()
"""Returned by a `rebuild` callback to leave a leaf out."""


def leaves(node: Any) -> Iterator[Any]:
    if isinstance(node, list | tuple | dict):
        for child in node.values() if isinstance(node, dict) else node:
            yield from leaves(child)
    else:
        yield node


def labelled_leaves(node: Any, label: str) -> Iterator[tuple[str, Any]]:
    """Each leaf with the expression that reaches it, such as `layers[0]['w']`."""
    if isinstance(node, list | tuple | dict):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from labelled_leaves(child, f"{label}[{key!r}]")
    else:
        yield label, node


def rebuild(node: Any, replace: Callable[[Any], Any]) -> Any:
    """`node` with its leaves replaced. A container that loses all its leaves is left out too."""
    if not isinstance(node, list | tuple | dict):
        return replace(node)
    before = node if isinstance(node, dict) else dict(enumerate(node))
    after = {key: rebuild(child, replace) for key, child in before.items()}
    if all(after[key] is child for key, child in before.items()):
        return node
    kept = {key: child for key, child in after.items() if child is not OMIT}
    if not kept:
        return OMIT
    if isinstance(node, dict):
        return kept
    if hasattr(node, "_make") and len(kept) == len(before):
        return node._make(kept.values())
    return list(kept.values()) if isinstance(node, list) else tuple(kept.values())


def rebuild_call(
    args: tuple[Any, ...], kwargs: dict[str, Any], replace: Callable[[Any], Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    new_args, new_kwargs = rebuild(args, replace), rebuild(kwargs, replace)
    return () if new_args is OMIT else new_args, {} if new_kwargs is OMIT else new_kwargs
