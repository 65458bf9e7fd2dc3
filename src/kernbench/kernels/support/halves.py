"""float16 and bfloat16 on the CPU, where NumPy is slow and keeps its sums in half precision."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.introspect import opt_func_info

from kernbench import Implementation
from kernbench.kernels.support import arrays
from kernbench.kernels.support.arrays import Array

HALVES = ("float16", "bfloat16")
# From about this many elements, PyTorch's vector code pays for handing the arrays over to it.
_LEAST_FOR_TORCH = 8192


def are_large(*args: Any, into: Any = None, **kwargs: Any) -> bool:
    """Whether PyTorch takes these arguments as they are, and is much faster on them than NumPy."""
    inputs, outputs = arrays.operands(args, kwargs), arrays.buffers(into)
    return (
        bool(inputs)
        and np.prod(inputs[0].shape) >= _LEAST_FOR_TORCH
        and arrays.are_dense([*inputs, *outputs], HALVES)
        and not any(_overlap_partly(output, x) for output in outputs for x in inputs)
    )


def are_large_for(ufunc: str) -> Callable[..., bool]:
    """For a function that NumPy has vector code for, in float16 on some processors."""

    def prefers_torch(*args: Any, **kwargs: Any) -> bool:
        if not are_large(*args, **kwargs):
            return False
        dtype = arrays.operands(args, kwargs)[0].dtype
        return not (arrays.dtype_name(dtype) == "float16" and _has_vector_code(ufunc))

    return prefers_torch


def widening(peer: Callable[..., Any]) -> Implementation:
    """`peer`, computing in float32 on halves. On other dtypes a race times it without this test."""

    def widened(*args: Any, into: Any = None, **kwargs: Any) -> Any:
        dtype = arrays.operands(args, kwargs)[0].dtype
        results = peer(*map(_single, args), **{name: _single(v) for name, v in kwargs.items()})
        narrowed = tuple(result.astype(dtype) for result in arrays.buffers(results))
        return arrays.deliver(narrowed if isinstance(results, tuple) else narrowed[0], into)

    def choose(*args: Any, into: Any = None, **kwargs: Any) -> Callable[..., Any]:
        dtypes = {arrays.dtype_name(array.dtype) for array in arrays.operands(args, kwargs)}
        return widened if len(dtypes) == 1 and dtypes.pop() in HALVES else peer

    def run(*args: Any, **kwargs: Any) -> Any:
        return choose(*args, **kwargs)(*args, **kwargs)

    return Implementation(run, prepare=choose)


def _single(value: Any) -> Any:
    is_half = isinstance(value, np.ndarray) and arrays.dtype_name(value.dtype) in HALVES
    return value.astype(np.float32) if is_half else value


def _overlap_partly(output: Array, x: Array) -> bool:
    are_numpy = isinstance(output, np.ndarray) and isinstance(x, np.ndarray)
    return are_numpy and output is not x and np.may_share_memory(output, x)


@cache
def _has_vector_code(ufunc: str) -> bool:
    loops = opt_func_info(f"^{ufunc}$", "float16").get(ufunc, {}).values()
    return any(not loop["current"].startswith("baseline") for loop in loops)
