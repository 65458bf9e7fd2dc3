"""Questions about an array of any framework, and handing results to the caller."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]

FLOAT32 = ("float32",)
HALVES = ("float16", "bfloat16")
FLOAT32_AND_HALVES = (*FLOAT32, *HALVES)


def is_array(value: object) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")


def is_on_gpu(value: object) -> bool:
    if hasattr(value, "devices"):  # JAX has one class of array for all devices.
        return any(device.platform != "cpu" for device in value.devices())
    return bool(getattr(value, "is_cuda", hasattr(type(value), "__cuda_array_interface__")))


@cache
def dtype_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def operands(args: Sequence[Any], kwargs: dict[str, Any]) -> list[Array]:
    """The arrays of values in a call: not its offsets, nor NumPy scalars among its parameters."""
    named = (
        value
        for name, value in kwargs.items()
        if name != "offsets" and not isinstance(value, np.generic)
    )
    return [value for value in (*args, *named) if is_array(value)]


def buffers(into: Any) -> tuple[Array, ...]:
    if into is None:
        return ()
    return tuple(into) if isinstance(into, tuple | list) else (into,)


def are_dense(arrays: Sequence[Array], dtypes: Sequence[str]) -> bool:
    """Whether all are row-major without gaps, and of one and the same of these dtypes."""
    names = {dtype_name(array.dtype) for array in arrays}
    return len(names) == 1 and names.pop() in dtypes and all(map(_is_row_major, arrays))


def _is_row_major(array: Array) -> bool:
    if isinstance(array, np.ndarray):
        return type(array) is np.ndarray and array.flags.c_contiguous and array.flags.aligned
    if hasattr(array, "is_contiguous"):
        return bool(array.is_contiguous())
    return bool(array.flags.c_contiguous) if hasattr(array, "flags") else True


def deliver(results: Any, into: Any) -> Any:
    """Return one result or a tuple of them, copied to the caller's buffers if there are any."""
    if into is None:
        return results
    for buffer, result in zip(buffers(into), buffers(results), strict=True):
        buffer[...] = result
    return into
