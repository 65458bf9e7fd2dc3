"""The cells in Numba.

Each makes passes of one or two activations over a tile that stays in the first-level cache.
A single pass would be a chain of five, too long for the processor to overlap with the next.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from kernbench.kernels.cells import peers, shapes
from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.cpu.bounds import can_map, can_write, is_vector
from kernbench.kernels.support.cpu.compiler import BOOLEAN, compiled, inline, share
from kernbench.kernels.support.cpu.functions import sigmoid, sigmoid_and_rest, tanh
from kernbench.kernels.support.cpu.lanes import LANES, Lanes, load, store
from kernbench.kernels.support.cpu.view import VIEW, View
from kernbench.kernels.support.guard import declined

_TILE = 1024


@inline
def _part(joined: View, which: int, d: int, i: int) -> Lanes:
    """Lanes from `i` of one of the vectors of length `d` that lie end to end."""
    return load(joined.data, which * d + i, d - i, 0.0)


@inline
def _fits(gates: View, count: int, out: View) -> bool:
    return out.ndim == 1 and is_vector(gates, count * out.size) and can_write(out, gates)


@inline
def _lstm_fits(gates: View, wp: View, peephole: bool, c: View, h: View) -> bool:
    return (
        _fits(gates, 4, c)
        and _fits(gates, 4, h)
        and can_write(h, c)
        and (not peephole or (_fits(wp, 3, c) and _fits(wp, 3, h)))
    )


@inline
def _lstm_output(
    gates: View, wp: View, peephole: bool, c: View, h: View, start: int, stop: int
) -> None:
    d = c.size
    for i in range(start, stop, LANES):
        cell, o = _part(c, 0, d, i), _part(gates, 3, d, i)
        if peephole:
            o += _part(wp, 2, d, i) * cell
        store(h.data, i, d - i, sigmoid(o) * tanh(cell))


@compiled(VIEW, VIEW, VIEW, BOOLEAN, VIEW, VIEW)
def _lstm_ctht(
    gates: View, c_prev: View, wp: View, peephole: bool, c: View, h: View, part: int, parts: int
) -> bool:
    if not (_lstm_fits(gates, wp, peephole, c, h) and can_map(c_prev, c) and can_map(c_prev, h)):
        return False
    d = c.size
    first, last = share(d, LANES, part, parts)
    for start in range(first, last, _TILE):
        stop = min(start + _TILE, last)
        for i in range(start, stop, LANES):
            before, admit, keep = (
                _part(c_prev, 0, d, i),
                _part(gates, 1, d, i),
                _part(gates, 2, d, i),
            )
            if peephole:
                admit += _part(wp, 0, d, i) * before
                keep += _part(wp, 1, d, i) * before
            cell = sigmoid(admit) * tanh(_part(gates, 0, d, i)) + sigmoid(keep) * before
            store(c.data, i, d - i, cell)
        _lstm_output(gates, wp, peephole, c, h, start, stop)
    return True


@compiled(VIEW, VIEW, BOOLEAN, VIEW, VIEW)
def _lstm_c1h1(
    gates: View, wp: View, peephole: bool, c: View, h: View, part: int, parts: int
) -> bool:
    if not _lstm_fits(gates, wp, peephole, c, h):
        return False
    d = c.size
    first, last = share(d, LANES, part, parts)
    for start in range(first, last, _TILE):
        stop = min(start + _TILE, last)
        for i in range(start, stop, LANES):
            store(c.data, i, d - i, sigmoid(_part(gates, 1, d, i)) * tanh(_part(gates, 0, d, i)))
        _lstm_output(gates, wp, peephole, c, h, start, stop)
    return True


@compiled(VIEW, VIEW)
def _gru_h1(gates: View, out: View, part: int, parts: int) -> bool:
    if not _fits(gates, 3, out):
        return False
    d = out.size
    first, last = share(d, LANES, part, parts)
    for i in range(first, last, LANES):
        store(out.data, i, d - i, sigmoid(_part(gates, 0, d, i)) * tanh(_part(gates, 2, d, i)))
    return True


@compiled(VIEW, VIEW, VIEW)
def _gru_ht_part1(gates: View, h_prev: View, out: View, part: int, parts: int) -> bool:
    if not (_fits(gates, 3, out) and can_map(h_prev, out)):
        return False
    d = out.size
    first, last = share(d, LANES, part, parts)
    for i in range(first, last, LANES):
        store(out.data, i, d - i, sigmoid(_part(gates, 1, d, i)) * _part(h_prev, 0, d, i))
    return True


@compiled(VIEW, VIEW, VIEW)
def _gru_ht_part2(gates: View, h_prev: View, out: View, part: int, parts: int) -> bool:
    if not (_fits(gates, 3, out) and can_map(h_prev, out)):
        return False
    d = out.size
    first, last = share(d, LANES, part, parts)
    for i in range(first, last, LANES):
        update, rest = sigmoid_and_rest(_part(gates, 0, d, i))
        state = update * tanh(_part(gates, 2, d, i)) + rest * _part(h_prev, 0, d, i)
        store(out.data, i, d - i, state)
    return True


def _states(gates: Array, into: Any) -> Any:
    if into is None:
        return np.empty(gates.size // 4, np.float32), np.empty(gates.size // 4, np.float32)
    return into if isinstance(into, tuple | list) and len(into) == 2 else (None, None)


def lstm_ctht(
    gates: Array, c_prev: Array, wp: Array = None, *, use_peephole: bool = False, into: Any = None
) -> Any:
    c, h = _states(gates, into)
    if _lstm_ctht.sized(gates.size)(gates, c_prev, wp, use_peephole, c, h, 0, 1):
        return c, h
    return declined(
        shapes.lstm_ctht, peers.lstm_ctht, gates, c_prev, wp, use_peephole=use_peephole, into=into
    )


def lstm_c1h1(
    gates: Array, wp: Array = None, *, use_peephole: bool = False, into: Any = None
) -> Any:
    c, h = _states(gates, into)
    if _lstm_c1h1.sized(gates.size)(gates, wp, use_peephole, c, h, 0, 1):
        return c, h
    return declined(
        shapes.lstm_c1h1, peers.lstm_c1h1, gates, wp, use_peephole=use_peephole, into=into
    )


def gru_h1(gates: Array, *, into: Array = None) -> Array:
    out = np.empty(gates.size // 3, np.float32) if into is None else into
    if _gru_h1.sized(gates.size)(gates, out, 0, 1):
        return out
    return declined(shapes.gru_h1, peers.gru_h1, gates, into=into)


def gru_ht_part1(gates: Array, h_prev: Array, *, into: Array = None) -> Array:
    out = np.empty_like(h_prev) if into is None else into
    if _gru_ht_part1.sized(gates.size)(gates, h_prev, out, 0, 1):
        return out
    return declined(shapes.gru_ht_part1, peers.gru_ht_part1, gates, h_prev, into=into)


def gru_ht_part2(gates: Array, h_prev: Array, *, into: Array = None) -> Array:
    out = np.empty_like(h_prev) if into is None else into
    if _gru_ht_part2.sized(gates.size)(gates, h_prev, out, 0, 1):
        return out
    return declined(shapes.gru_ht_part2, peers.gru_ht_part2, gates, h_prev, into=into)
