"""Keeping tuned code, which trusts its pointers, away from arguments it cannot take."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from kernbench.kernels.support import arrays
from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.checks import ShapeRule, check_call
from kernbench.kernels.support.libraries import cupy

Function = Callable[..., Any]


def declined(rule: ShapeRule, general: Function, /, *args: Any, into: Any, **kwargs: Any) -> Any:
    """Finish a call that tuned code turned down: say what is wrong, or use `general`."""
    check_call(rule, args, kwargs, into)
    return arrays.deliver(general(*args, **kwargs), into)  # `into` may overlap anything.


def _guarded(
    xp: Any,
    rule: ShapeRule,
    general: Function,
    *,
    dtypes: Sequence[str] = arrays.FLOAT32,
    in_place: bool = False,
) -> Callable[[Function], Function]:
    """Make an implementation of a function that fills `into` and checks nothing.

    It sees only dense arrays of `xp` on one device, of the right shapes, and outputs that overlap
    no other argument (`in_place` lets one coincide with an input). The rest go to `general`.
    """

    def decorate(fill: Function) -> Function:
        @functools.wraps(fill)
        def run(*args: Any, into: Any = None, **kwargs: Any) -> Any:
            shapes = check_call(rule, args, kwargs, into)
            inputs, outputs = arrays.operands(args, kwargs), arrays.buffers(into)
            every = [*inputs, *outputs]
            if not (
                all(isinstance(a, xp.ndarray) and a.device == every[0].device for a in every)
                and arrays.are_dense(every, dtypes)
                and _are_apart(inputs, outputs, in_place)
            ):
                return declined(rule, general, *args, into=into, **kwargs)
            with nullcontext() if xp is np else inputs[0].device:
                if into is None:
                    fresh = tuple(xp.empty(shape, inputs[0].dtype) for shape in shapes)
                    into = fresh[0] if len(fresh) == 1 else fresh
                fill(*args, into=into, **kwargs)
            return into

        return run

    return decorate


on_cpu = functools.partial(_guarded, np)
on_cuda = functools.partial(_guarded, cupy)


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
