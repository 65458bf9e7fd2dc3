"""The separate outputs in what a kernel or a reference returns."""

from __future__ import annotations

from numbers import Number
from typing import Any

from kernbench.arrays import sparse, tree


def split(returned: Any) -> list[Any]:
    """One entry for each. A list of numbers is one output, and so is a sparse array."""
    if sparse.is_sparse(returned):
        return [sparse.dense(returned)]
    numbers = isinstance(returned, list) and all(isinstance(n, Number) for n in returned)
    if numbers or (children := tree.children(returned)) is None:
        return [returned]
    return [output for child in children.values() for output in split(child)]


def names(returned: Any) -> list[Any] | None:
    return list(returned) if isinstance(returned, dict) else None
