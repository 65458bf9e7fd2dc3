"""Refusing arguments that do not fit, with the cause and the fix."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from kernbench import UsageError
from kernbench.kernels.support import arrays
from kernbench.kernels.support.arrays import Array, Shape

ShapeRule: TypeAlias = Callable[..., list[Shape]]
"""Takes a kernel's arguments, refuses those that do not fit, and gives the outputs' shapes."""


def shape_of(name: str, array: Array) -> Shape:
    if not arrays.is_array(array):
        raise UsageError(f"{name} is a {type(array).__name__}, not an array; pass an array")
    return tuple(array.shape)


def axes_of(name: str, array: Array, *axes: str) -> Shape:
    shape = shape_of(name, array)
    if len(shape) != len(axes):
        raise UsageError(f"{name} has shape {shape}; pass an array of shape [{', '.join(axes)}]")
    return shape


def expect_shape(name: str, array: Array, shape: Shape) -> None:
    if (found := shape_of(name, array)) != shape:
        raise UsageError(
            f"{name} has shape {found}, which does not fit the other arguments; "
            f"pass an array of shape {shape}"
        )


def expect_number(name: str, value: object) -> None:
    if not isinstance(value, Real):
        raise UsageError(f"{name} is a {type(value).__name__}; pass a real number")


def check_call(
    rule: ShapeRule, args: Sequence[Any], kwargs: dict[str, Any], into: Any
) -> list[Shape]:
    """The outputs' shapes, once the arguments and `into` are known to fit."""
    shapes = rule(*args, **kwargs)
    if into is None:
        return shapes
    given = arrays.buffers(into)
    if len(given) != len(shapes) or (len(shapes) == 1 and given[0] is not into):
        wanted = "one array" if len(shapes) == 1 else f"a tuple of {len(shapes)} arrays"
        raise UsageError(f"into does not match the kernel's outputs; pass {wanted}")
    inputs = arrays.operands(args, kwargs)
    for index, (buffer, shape) in enumerate(zip(given, shapes, strict=True)):
        name = "into" if len(shapes) == 1 else f"into[{index}]"
        expect_shape(name, buffer, shape)
        _expect_writable(name, buffer, inputs)
    return shapes


def _expect_writable(name: str, buffer: Array, inputs: list[Array]) -> None:
    dtype = arrays.dtype_name(buffer.dtype)
    dtypes = [arrays.dtype_name(array.dtype) for array in inputs]
    if dtypes and dtype not in dtypes:
        raise UsageError(f"{name} is {dtype}, unlike the inputs; pass a {dtypes[0]} array")
    if isinstance(buffer, np.ndarray | np.generic):
        if not buffer.flags.writeable:
            raise UsageError(f"{name} is read-only; pass a writable array")
        if any(map(arrays.is_on_gpu, inputs)):
            raise UsageError(f"{name} is on the host, unlike the inputs; pass a device array")
