"""The elementwise kernels in Numba: one loop, compiled once for each formula."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from kernbench.kernels.elementwise import peers, shapes
from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.cpu import functions
from kernbench.kernels.support.cpu.bounds import can_map
from kernbench.kernels.support.cpu.caches import BEYOND_CACHE, NEXT_PAGE, lookahead
from kernbench.kernels.support.cpu.compiler import FLOAT, LARGE, NOTHING, Compiled, inline, share
from kernbench.kernels.support.cpu.lanes import (
    LANES,
    Lanes,
    address,
    end_streaming,
    if_greater,
    load,
    prefetch,
    splat,
    store,
    stream,
)
from kernbench.kernels.support.cpu.view import VIEW, View
from kernbench.kernels.support.guard import Function, declined


def _compile(formula: Callable[[Lanes, Lanes], Lanes], y_type: Any) -> Compiled:
    """The loop for `formula(x, y)`, where y is an array, a number or nothing."""
    is_array, is_number = y_type == VIEW, y_type == FLOAT

    def loop(x: View, y: Any, out: View, part: int, parts: int) -> bool:
        def result(i: int, count: int) -> Lanes:
            second = load(y.data, i, count, 0.0) if is_array else splat(y if is_number else 0.0)
            return formula(load(x.data, i, count, 0.0), second)

        if not can_map(x, out) or (is_array and not can_map(y, out)):
            return False
        i, stop = share(out.size, LANES, part, parts)
        target = address(out.data)
        in_place = target == address(x.data) or (is_array and target == address(y.data))
        # Written around the cache, so that its lines are not read only to be overwritten.
        if out.size >= BEYOND_CACHE and not in_place:
            head = min(-(target // 4 + i) % LANES, stop - i)
            store(out.data, i, head, result(i, head))
            i += head
            while i + LANES <= stop:
                prefetch(x.data, i + NEXT_PAGE)
                stream(out.data, i, result(i, LANES))
                i += LANES
            end_streaming()
        ahead = lookahead(out.size * (1 + is_array + (not in_place)))
        while i + LANES <= stop:
            if ahead:
                prefetch(x.data, i + ahead)
                if is_array:
                    prefetch(y.data, i + ahead)
            store(out.data, i, LANES, result(i, LANES))
            i += LANES
        if i < stop:
            store(out.data, i, stop - i, result(i, stop - i))
        return True

    # A cache file for each formula: processes that write to one at once can mix its entries up.
    loop.__qualname__ = f"map{formula.__name__}_{'arrays' if is_array else 'array'}"
    return Compiled(loop, (VIEW, y_type, VIEW))


def _binary(formula: Callable[[Lanes, Lanes], Lanes], general: Function) -> Function:
    loop = _compile(formula, VIEW)

    def binary(x: Array, y: Array, *, into: Array = None) -> Array:
        out = np.empty_like(x) if into is None else into
        if (loop.entry if x.size < LARGE else loop.threaded)(x, y, out, 0, 1):
            return out
        return declined(shapes.binary, general, x, y, into=into)

    return binary


def _with_scalar(formula: Callable[[Lanes, Lanes], Lanes], general: Function) -> Function:
    loop = _compile(formula, FLOAT)

    def with_scalar(x: Array, *, a: float, into: Array = None) -> Array:
        out = np.empty_like(x) if into is None else into
        if (loop.entry if x.size < LARGE else loop.threaded)(x, a, out, 0, 1):
            return out
        return declined(shapes.with_scalar, general, x, a=a, into=into)

    return with_scalar


def _unary(formula: Callable[[Lanes, Lanes], Lanes], general: Function) -> Function:
    loop = _compile(formula, NOTHING)

    def unary(x: Array, *, into: Array = None) -> Array:
        out = np.empty_like(x) if into is None else into
        if (loop.entry if x.size < LARGE else loop.threaded)(x, None, out, 0, 1):
            return out
        return declined(shapes.unary, general, x, into=into)

    return unary


@inline
def _multiply(x: Lanes, y: Lanes) -> Lanes:
    return x * y


@inline
def _add(x: Lanes, y: Lanes) -> Lanes:
    return x + y


@inline
def _subtract(x: Lanes, y: Lanes) -> Lanes:
    return x - y


@inline
def _add_relu(x: Lanes, y: Lanes) -> Lanes:
    return functions.at_least(x + y, 0.0)


@inline
def _relu_grad(out: Lanes, dout: Lanes) -> Lanes:
    return if_greater(out, 0.0, dout, 0.0)


@inline
def _relu(x: Lanes, _: Lanes) -> Lanes:
    return if_greater(x, 0.0, x, 0.0)


@inline
def _identity(x: Lanes, _: Lanes) -> Lanes:
    return x


@inline
def _square(x: Lanes, _: Lanes) -> Lanes:
    return x * x


@inline
def _exp(x: Lanes, _: Lanes) -> Lanes:
    return functions.exp(x)


@inline
def _sigmoid(x: Lanes, _: Lanes) -> Lanes:
    return functions.sigmoid(x)


@inline
def _tanh(x: Lanes, _: Lanes) -> Lanes:
    return functions.tanh(x)


vmul = _binary(_multiply, peers.vmul)
vadd = _binary(_add, peers.vadd)
vsub = _binary(_subtract, peers.vsub)
vaddrelu = _binary(_add_relu, peers.vaddrelu)
vscal = _with_scalar(_multiply, peers.vscal)
vaddbias = _with_scalar(_add, peers.vaddbias)
relu = vrelu = _unary(_relu, peers.relu)
videntity = _unary(_identity, peers.videntity)
vsquare = _unary(_square, peers.vsquare)
vexp = _unary(_exp, peers.vexp)
vsigmoid = _unary(_sigmoid, peers.vsigmoid)
vtanh = _unary(_tanh, peers.vtanh)
_mask_gradient = _binary(_relu_grad, peers.relu_grad)


def relu_grad(out: Array, dout: Array, *, into: Array = None) -> Array:
    return _mask_gradient(out, dout, into=into)
