"""Keeping tuned code, which trusts its pointers, away from arguments it cannot take."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernbench.kernels.support import arrays
from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.checks import ShapeRule, check_call
from kernbench.kernels.support.libraries import cupy

Function = Callable[..., Any]


def declined(rule: ShapeRule, general: Function, /, *args: Any, into: Any, **kwargs: Any) -> Any:
    """Finish a call that compiled code turned down: say what is wrong, or use `general`."""
    check_call(rule, args, kwargs, into)
    return general(*args, into=into, **kwargs)


def guarded(
    rule: ShapeRule,
    general: Function,
    *,
    dtypes: Sequence[str] = arrays.FLOAT32,
    in_place: bool = False,
) -> Callable[[Function], Function]:
    """Make an implementation of a function that fills `into` and checks nothing.

    It sees only dense arrays of the right shapes, and outputs that overlap no other argument
    (`in_place` lets one coincide with an input). Other valid calls go to `general`.
    """

    def decorate(fill: Function) -> Function:
        @functools.wraps(fill)
        def run(*args: Any, into: Any = None, **kwargs: Any) -> Any:
            shapes = check_call(rule, args, kwargs, into)
            inputs, outputs = arrays.operands(args, kwargs), arrays.buffers(into)
            if not (
                arrays.are_dense([*inputs, *outputs], dtypes)
                and not any(isinstance(arg, np.generic) for arg in args)
                and _are_apart(inputs, outputs, in_place)
            ):
                return general(*args, into=into, **kwargs)
            if isinstance(inputs[0], np.ndarray):
                return allocate_and_fill(np, inputs[0].dtype, shapes, args, kwargs, into)
            with inputs[0].device:
                return allocate_and_fill(cupy, inputs[0].dtype, shapes, args, kwargs, into)

        def allocate_and_fill(
            xp: Any, dtype: Any, shapes: list[arrays.Shape], args: Any, kwargs: Any, into: Any
        ) -> Any:
            if into is None:
                fresh = tuple(xp.empty(shape, dtype) for shape in shapes)
                into = fresh[0] if len(fresh) == 1 else fresh
            fill(*args, into=into, **kwargs)
            return into

        return run

    return decorate


def _are_apart(inputs: list[Array], outputs: tuple[Array, ...], in_place: bool) -> bool:
    if not outputs:
        return True
    read, written = list(map(_extent, inputs)), list(map(_extent, outputs))
    for index, (start, stop) in enumerate(written):
        others = [extent for extent in read if not (in_place and extent == (start, stop))]
        if any(max(start, low) < min(stop, high) for low, high in others + written[:index]):
            return False
    return True


def _extent(array: Array) -> tuple[int, int]:
    start = array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr
    return start, start + array.nbytes
