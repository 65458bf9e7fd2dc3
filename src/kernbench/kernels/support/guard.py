"""Keeping tuned code, which trusts its pointers, away from arguments it cannot take."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernbench.kernels.support import arrays, halves, overlap
from kernbench.kernels.support.arrays import Shape
from kernbench.kernels.support.checks import ShapeRule, check_call

Function = Callable[..., Any]


def declined(rule: ShapeRule, general: Function, /, *args: Any, into: Any, **kwargs: Any) -> Any:
    """Finish a call that tuned code turned down: say what is wrong, or use `general`."""
    check_call(rule, args, kwargs, into)
    if halves.are_all(args, kwargs):
        return halves.in_float32(general, *args, into=into, **kwargs)
    return arrays.deliver(general(*args, **kwargs), into)  # `into` may overlap anything.


def on_cpu(
    rule: ShapeRule, general: Function, *, dtypes: Sequence[str] = arrays.FLOAT32
) -> Callable[[Function], Function]:
    """Make an implementation of a function that fills `into` and checks nothing.

    It sees only what `can_take` allows, in the right shapes. The rest go to `general`.
    """

    def decorate(fill: Function) -> Function:
        @functools.wraps(fill)
        def run(*args: Any, into: Any = None, **kwargs: Any) -> Any:
            shapes = check_call(rule, args, kwargs, into)
            if not can_take(np, args, kwargs, into, dtypes):
                return declined(rule, general, *args, into=into, **kwargs)
            if into is None:
                into = allocate(np, shapes, arrays.operands(args, kwargs)[0].dtype)
            fill(*args, into=into, **kwargs)
            return into

        return run

    return decorate


def can_take(
    xp: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    into: Any,
    dtypes: Sequence[str],
    in_place: bool = False,
) -> bool:
    """Whether all are dense arrays of `xp` on one device, and no output overlaps another argument.

    `in_place` lets an output coincide with an input.
    """
    inputs, outputs = arrays.operands(args, kwargs), arrays.buffers(into)
    every = [*inputs, *outputs]
    return (
        all(isinstance(a, xp.ndarray) and a.device == every[0].device for a in every)
        and arrays.are_dense(every, dtypes)
        and not (outputs and overlap.among(inputs, outputs, in_place))
    )


def allocate(xp: Any, shapes: list[Shape], dtype: object) -> Any:
    """Allocate one output, or a tuple of several."""
    if len(shapes) == 1:
        return xp.ndarray(shapes[0], dtype)
    return tuple(xp.ndarray(shape, dtype) for shape in shapes)
