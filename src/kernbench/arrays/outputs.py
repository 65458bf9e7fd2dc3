"""The separate outputs in what a kernel or a reference returns."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Number
from typing import Any

import numpy as np

from kernbench.arrays import frameworks, objects, packed, sparse, tree

Outline = Any
"""The dicts and tuples around the outputs, with None for each output."""


class OtherKeys(Exception):
    """A result has other keys than its outline. The arguments are the found and the wanted."""


def split(returned: Any) -> list[Any]:
    """List the outputs in a result. A list of numbers is one, and so is a sparse array."""
    if (children := _children(returned)) is None:
        return [sparse.dense(returned) if sparse.is_sparse(returned) else packed.as_bytes(returned)]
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


def in_order(returned: Any, around: Outline) -> Any:
    """Order a result as the outline: dicts by key, at any depth, and all else by position."""
    if around is None or not (children := _children(returned)):
        return returned
    if isinstance(returned, dict) and isinstance(around, dict):
        if returned.keys() != around.keys():
            raise OtherKeys([*returned], [*around])
        return tuple(in_order(returned[key], inner) for key, inner in around.items())
    inners = [*around.values()] if isinstance(around, dict) else around
    if len(children) != len(inners) or not any(inners):
        return returned
    return tuple(map(in_order, children.values(), inners))


def split_like(returned: Any, around: Outline) -> list[Any]:
    """`split`, in the outline's order if the keys are the same. The check reports other keys."""
    try:
        return split(in_order(returned, around))
    except OtherKeys:
        return split(returned)


def is_output(value: object) -> bool:
    """An array, a number, a list of numbers or None."""
    is_plain = value is None or isinstance(value, Number | np.generic | list)
    return is_plain or frameworks.of(value) is not None


def _children(returned: Any) -> tree.Children | None:
    numbers = isinstance(returned, list) and all(isinstance(n, Number) for n in returned)
    if tree.is_object(returned):
        parts = objects.attributes(returned).items()
        return {name: part for name, part in parts if objects.holds_arrays(part)}
    is_one = numbers or sparse.is_sparse(returned) or packed.is_packed(returned)
    return None if is_one else tree.children(returned)
