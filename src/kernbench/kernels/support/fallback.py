"""Where tuned code cannot take a call: whether PyTorch is much faster than NumPy or CuPy."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import Any

from numpy.lib.introspect import opt_func_info

from kernbench.kernels.support import arrays, halves, overlap
from kernbench.kernels.support.arrays import FLOAT32_AND_HALVES, Array

# From about this many elements, PyTorch's speed pays for handing the arrays over to it.
_LEAST_ON_CPU, _LEAST_ON_GPU = 1 << 13, 1 << 20


def suits_torch(*args: Any, into: Any = None, **kwargs: Any) -> bool:
    """Whether PyTorch is much faster on these arguments, and takes them as they are."""
    inputs, outputs = arrays.operands(args, kwargs), arrays.buffers(into)
    return (
        bool(inputs)
        and _is_faster(inputs, outputs)
        # PyTorch refuses such an output, or spoils it.
        and not any(overlap.is_possible(out, x) for out in outputs for x in inputs)
        and not any(map(_is_reversed, [*inputs, *outputs, kwargs.get("offsets")]))
    )


def suits_torch_unless_numpy_has(ufunc: str) -> Callable[..., bool]:
    """Make a `suits_torch` that leaves float16 to NumPy where it has vector code for `ufunc`."""

    def prefers_torch(*args: Any, **kwargs: Any) -> bool:
        if not suits_torch(*args, **kwargs):
            return False
        x = arrays.operands(args, kwargs)[0]
        is_float16 = arrays.dtype_name(x.dtype) == "float16"
        return arrays.is_on_gpu(x) or not (is_float16 and _has_vector_code(ufunc))

    return prefers_torch


def suits_torch_in_halves_on_gpu(*args: Any, into: Any = None, **kwargs: Any) -> bool:
    """Whether PyTorch suits a kernel that is mostly BLAS or a copy: only in halves on a GPU."""
    inputs = arrays.operands(args, kwargs)
    return (
        halves.are_all(args, kwargs)
        and arrays.is_on_gpu(inputs[0])
        and not any(output is x for output in arrays.buffers(into) for x in inputs)
        and suits_torch(*args, into=into, **kwargs)
    )


def _is_faster(inputs: list[Array], outputs: tuple[Array, ...]) -> bool:
    """Whether PyTorch wins: NumPy is slow on halves, and CuPy on large or strided arrays."""
    every = [*inputs, *outputs]
    if not all(map(arrays.is_on_gpu, every)):
        is_large = math.prod(inputs[0].shape) >= _LEAST_ON_CPU
        return is_large and arrays.are_dense(every, arrays.HALVES)
    dtypes = {arrays.dtype_name(array.dtype) for array in every}
    return (
        len(dtypes) == 1
        and dtypes.pop() in (*FLOAT32_AND_HALVES, "float64")
        and max(math.prod(x.shape) for x in inputs) >= _LEAST_ON_GPU
    )


def _is_reversed(value: object) -> bool:
    return any(stride < 0 for stride in getattr(value, "strides", ()))


@cache
def _has_vector_code(ufunc: str) -> bool:
    loops = opt_func_info(f"^{ufunc}$", "float16").get(ufunc, {}).values()
    return any(not loop["current"].startswith("baseline") for loop in loops)
