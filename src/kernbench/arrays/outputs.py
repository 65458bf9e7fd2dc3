"""The separate outputs in what a kernel or a reference returns."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Number
from typing import Any

from kernbench.arrays import sparse, tree

Outline = Any
"""The dicts and tuples around the outputs, with None for each output."""


def split(returned: Any) -> list[Any]:
    """One entry for each. A list of numbers is one output, and so is a sparse array."""
    if (children := _children(returned)) is None:
        return [sparse.dense(returned) if sparse.is_sparse(returned) else returned]
    return [output for child in children.values() for output in split(child)]


def outline(returned: Any) -> Outline:
    if (children := _children(returned)) is None:
        return None
    inner = {key: outline(child) for key, child in children.items()}
    return inner if isinstance(returned, dict) else tuple(inner.values())


def filled(around: Outline, found: Iterable[Any]) -> Any:
    """These outputs, in those dicts and tuples."""
    remaining = iter(found)
    return tree.rebuild(around, lambda _: next(remaining))


def _children(returned: Any) -> tree.Children | None:
    numbers = isinstance(returned, list) and all(isinstance(n, Number) for n in returned)
    return None if numbers or sparse.is_sparse(returned) else tree.children(returned)
