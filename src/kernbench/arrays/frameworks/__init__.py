"""One adapter per array framework. A framework is imported only once its arrays are wanted."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from kernbench.arrays import dtypes, releases, tree
from kernbench.arrays.frameworks.base import Framework, Layout, MutableFramework
from kernbench.errors import UsageError, unknown

_ARRAY_CLASSES = {"numpy": "ndarray", "cupy": "ndarray", "torch": "Tensor", "jax": "Array"}
_by_type: dict[type, Framework | None] = {}


def require_known(name: str) -> None:
    if name not in _ARRAY_CLASSES:
        raise UsageError(unknown("framework", name, _ARRAY_CLASSES))


@cache
def named(name: str) -> Framework:
    require_known(name)
    if find_spec(name) is None:
        raise UsageError(f"framework {name!r} is not installed; install it, or skip this test")
    if reason := releases.why_too_old(name):
        raise UsageError(reason)
    framework: Framework = import_module(f"{__name__}.{name}_arrays").FRAMEWORK
    return framework


@cache
def serves(name: str, kind: str) -> bool:
    """Whether the framework is installed, is recent enough and reaches that kind of device."""
    if name == "cupy" and kind != "cuda":
        return False
    return bool(find_spec(name) and not releases.why_too_old(name) and named(name).reaches(kind))


def of(value: object) -> Framework | None:
    """The framework that `value` is an array of."""
    kind = type(value)
    if kind not in _by_type:
        owners = (
            name
            for name, array_class in _ARRAY_CLASSES.items()
            if isinstance(value, getattr(sys.modules.get(name), array_class, ()))
        )
        _by_type[kind] = next(map(named, owners), None)
    return _by_type[kind]


def arrays_in(node: Any) -> list[Any]:
    return [leaf for leaf in tree.leaves(node) if of(leaf)]


def owner(array: object) -> Framework:
    framework = of(array)
    assert framework is not None
    return framework


def mutable_owner(array: object) -> MutableFramework:
    framework = of(array)
    assert isinstance(framework, MutableFramework)
    return framework


def to_host(value: object) -> dtypes.Host:
    framework = of(value)
    return framework.to_host(value) if framework else np.asarray(value)


def home(arrays: Sequence[Any]) -> tuple[str, Framework]:
    """Location and framework of a call. Host arrays beside device arrays do not decide it."""
    for array in arrays:
        framework = owner(array)
        if (location := framework.location(array)) != "cpu":
            return location, framework
    return "cpu", owner(arrays[0]) if arrays else named("numpy")


def convert(array: Any, target: Framework, location: str) -> Any:
    """`array` in another framework, over the same memory wherever that can be done."""
    source = owner(array)
    if source is target:
        return array
    if target.name == "numpy":
        location = "cpu"
    if not (
        isinstance(source, MutableFramework)
        and isinstance(target, MutableFramework)
        and source.location(array) == location
    ):
        return target.from_host(source.to_host(array), location)
    dtype = source.dtype(array)
    if dtypes.is_extension(dtype):
        return target.view(target.share(source.view(array, dtypes.word(dtype))), dtype)
    return target.share(source.exportable(array))


def convert_all(node: Any, target: Framework, location: str) -> Any:
    return tree.rebuild(node, lambda leaf: convert(leaf, target, location) if of(leaf) else leaf)


def copy_into(array: Any, source: Any) -> None:
    """Copy `source`, an array of any framework and on any device, into `array`."""
    framework, origin = mutable_owner(array), owner(source)
    if origin is framework and origin.location(source) == framework.location(array):
        framework.assign(array, source)
    else:
        framework.write(array, origin.to_host(source))


def clone(array: Any) -> Any:
    """A copy on the same device. An immutable array is its own."""
    framework = owner(array)
    return framework.clone(array) if isinstance(framework, MutableFramework) else array


def clone_all(node: Any) -> Any:
    """`node`, with a clone of each array in it."""
    return tree.rebuild(node, lambda leaf: clone(leaf) if of(leaf) else leaf)


def dtype_of(value: object) -> dtypes.DType:
    framework = of(value)
    return framework.dtype(value) if framework else np.asarray(value).dtype


def layout_of(array: Any) -> Layout | None:
    """Where an array's elements lie, or None if its framework's arrays cannot be written."""
    framework = owner(array)
    return framework.layout(array) if isinstance(framework, MutableFramework) else None


def identity(array: Any) -> object:
    """Equal for two arrays that are the same elements of the same memory."""
    layout = layout_of(array)
    return layout if layout and 0 not in layout.shape else id(array)


def address(array: Any) -> int:
    return mutable_owner(array).layout(array).address
