"""float16 and bfloat16 in NumPy and CuPy, which keep their sums in half precision."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from kernbench import Implementation
from kernbench.kernels.support import arrays
from kernbench.kernels.support.arrays import HALVES


def widening(peer: Callable[..., Any]) -> Implementation:
    """Wrap `peer` to compute halves in float32. A race times other dtypes without this test."""

    def choose(*args: Any, into: Any = None, **kwargs: Any) -> Callable[..., Any]:
        return partial(in_float32, peer) if are_all(args, kwargs) else peer

    def run(*args: Any, **kwargs: Any) -> Any:
        return choose(*args, **kwargs)(*args, **kwargs)

    return Implementation(run, prepare=choose)


def are_all(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Whether a call's arrays are all of one half type."""
    dtypes = {arrays.dtype_name(array.dtype) for array in arrays.operands(args, kwargs)}
    return len(dtypes) == 1 and dtypes.pop() in HALVES


def in_float32(peer: Callable[..., Any], /, *args: Any, into: Any = None, **kwargs: Any) -> Any:
    dtype = arrays.operands(args, kwargs)[0].dtype
    results = peer(*map(_single, args), **{name: _single(v) for name, v in kwargs.items()})
    narrowed = tuple(result.astype(dtype) for result in arrays.buffers(results))
    return arrays.deliver(narrowed if isinstance(results, tuple) else narrowed[0], into)


def _single(value: Any) -> Any:
    is_half = hasattr(value, "astype") and arrays.dtype_name(value.dtype) in HALVES
    return value.astype(np.float32) if is_half else value
