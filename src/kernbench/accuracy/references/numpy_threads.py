"""Arrays whose large operations use several cores, since NumPy itself uses one.

Only single operations are divided, along an axis that by their definition they treat alone. So
the result is NumPy's own, whatever the reference does with it.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from kernbench.arrays import tree
from kernbench.arrays.dtypes import Host
from kernbench.support.limits import usable_threads

# Below these, starting the threads costs about what they save. Above the last, memory is the limit.
_FEWEST_ELEMENTS, _FEWEST_THREADS, _MOST_THREADS = 1 << 21, 4, 16
# Others may call Python, or enter Numba's pool of threads, which aborts when entered twice.
_THREAD_SAFE = ("numpy", "scipy.special")


def is_worthwhile(arrays: list[Any]) -> bool:
    is_large = sum(array.size for array in arrays) >= _FEWEST_ELEMENTS
    return is_large and usable_threads() >= _FEWEST_THREADS


def threaded(value: Any) -> Any:
    return value.view(_Threaded) if type(value) is np.ndarray and value.ndim else value


def plain(value: Any) -> Any:
    return value.view(np.ndarray) if isinstance(value, _Threaded) else value


class _Threaded(np.ndarray[Any, Any]):
    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        inputs, kwargs = tree.rebuild((inputs, kwargs), plain)
        homes = (getattr(sys.modules.get(name), ufunc.__name__, None) for name in _THREAD_SAFE)
        result = None
        if ufunc in homes and ufunc.nout == 1 and not ufunc.signature:
            if method == "__call__" and not kwargs:
                result = _elementwise(ufunc, inputs)
            elif method == "reduce":
                result = _reduced(ufunc, *inputs, **kwargs)
        if result is None:
            result = getattr(ufunc, method)(*inputs, **kwargs)
        return tree.rebuild(result, threaded)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        is_choice = func is np.where and len(args) == 3
        result = _elementwise(_where, tuple(map(plain, args))) if is_choice else None
        if result is None:
            result = super().__array_function__(func, types, args, kwargs)
        return tree.rebuild(result, threaded)


def _where(*operands: Any, out: Host | None = None) -> Any:
    if out is None:
        return np.where(*operands)
    out[...] = np.where(*operands)
    return out


def _elementwise(func: Callable[..., Any], operands: tuple[Any, ...]) -> Host | None:
    if not all(type(each) is np.ndarray or np.isscalar(each) for each in operands):
        return None
    shape = np.broadcast_shapes(*map(np.shape, operands))
    if math.prod(shape) < _FEWEST_ELEMENTS:
        return None
    spread = [np.broadcast_to(each, shape) if np.ndim(each) else each for each in operands]

    def part(at: tuple[slice, ...], out: Host | None) -> Any:
        return func(*(each[at] if np.ndim(each) else each for each in spread), out=out)

    return _in_threads(part, shape)


def _reduced(
    ufunc: Any, array: Any, /, axis: Any = 0, keepdims: bool = False, **others: Any
) -> Host | None:
    is_simple = others.keys() <= {"dtype", "where"} and others.get("where", True) is True
    if not (is_simple and isinstance(axis, int) and array.size >= _FEWEST_ELEMENTS):
        return None
    shape = list(array.shape)
    shape[axis] = 1

    def part(at: tuple[slice, ...], out: Host | None) -> Any:
        return ufunc.reduce(array[at], axis, out=out, keepdims=True, **others)

    result = _in_threads(part, tuple(shape))
    return result if result is None or keepdims else result.squeeze(axis)


def _in_threads(part: Callable[..., Any], shape: tuple[int, ...]) -> Host | None:
    """`part(at, out)` works out the result's slices `at`. None if no axis is long enough."""
    count = min(_MOST_THREADS, usable_threads())
    axis = next((axis for axis, length in enumerate(shape) if length >= count), None)
    if axis is None:
        return None
    before, errors = (slice(None),) * axis, np.geterr()
    result = np.empty(shape, part((*before, slice(0)), None).dtype)

    def fill(ends: tuple[int, int]) -> None:
        at = (*before, slice(*ends))
        with np.errstate(**errors):
            part(at, result[at])

    with ThreadPoolExecutor(count) as pool:
        list(pool.map(fill, pairwise(shape[axis] * each // count for each in range(count + 1))))
    return result
