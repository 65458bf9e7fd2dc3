"""gru and lstm in Numba. Sequences go through in groups, which share each read of the weights."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernbench.kernels.recurrent import peers, shapes
from kernbench.kernels.recurrent.stepwise import longest_first
from kernbench.kernels.support.arrays import FLOAT32_AND_HALVES, Array
from kernbench.kernels.support.cpu.compiler import BOOLEAN, INDICES, Compiled, compiled, inline
from kernbench.kernels.support.cpu.functions import sigmoid, sigmoid_and_rest, tanh
from kernbench.kernels.support.cpu.lanes import LANES, Lanes, Pointer, advance, load, store
from kernbench.kernels.support.cpu.products import ROW_GROUP, multiply
from kernbench.kernels.support.cpu.view import VIEW, View
from kernbench.kernels.support.guard import on_cpu
from kernbench.kernels.support.offsets import Offsets, on_host

_SCRATCH_FRAMES = 4
"""For each sequence: lstm's gates, or gru's two, its reset state and its candidate."""


@inline
def _gate(row: Pointer, bias: View, j: int, fed_back: Pointer, k: int, count: int) -> Lanes:
    """The input and the bias at `j`, plus what the state contributes at `k`."""
    value = load(row, j, count, 0.0)
    if bias.size > 0:
        value += load(bias.data, j, count, 0.0)
    return value + load(fed_back, k, count, 0.0)


@compiled(VIEW, VIEW, VIEW, INDICES, INDICES, BOOLEAN, BOOLEAN, VIEW, VIEW, VIEW)
def _gru(
    x: View,
    weight: View,
    bias: View,
    firsts: Array,
    lengths: Array,
    is_reverse: bool,
    origin_mode: bool,
    states: View,
    scratch: View,
    hidden: View,
    part: int,
    parts: int,
) -> bool:
    frame, direction = weight.shape[0], -1 if is_reverse else 1
    candidate_weight = advance(weight.data, 2 * frame * frame)
    for group in range(part * ROW_GROUP, len(lengths), parts * ROW_GROUP):
        running = min(ROW_GROUP, len(lengths) - group)
        h = advance(states.data, group * frame)
        gates = advance(scratch.data, group * _SCRATCH_FRAMES * frame)
        reset, candidate = advance(gates, 2 * running * frame), advance(gates, 3 * running * frame)
        for step in range(lengths[group]):
            while lengths[group + running - 1] <= step:
                running -= 1
            multiply(h, frame, 1, weight.data, gates, running, frame, 2 * frame, 0, 2 * frame)
            for s in range(running):
                row = advance(x.data, (firsts[group + s] + direction * step) * 3 * frame)
                for j in range(0, frame, LANES):
                    left, own = frame - j, s * frame + j
                    r = _gate(row, bias, frame + j, gates, own + (s + 1) * frame, left)
                    store(reset, own, left, sigmoid(r) * load(h, own, left, 0.0))
            multiply(reset, frame, 1, candidate_weight, candidate, running, frame, frame, 0, frame)
            for s in range(running):
                t = firsts[group + s] + direction * step
                row = advance(x.data, t * 3 * frame)
                for j in range(0, frame, LANES):
                    left, own = frame - j, s * frame + j
                    u = _gate(row, bias, j, gates, own + s * frame, left)
                    c = _gate(row, bias, 2 * frame + j, candidate, own, left)
                    taken, kept = sigmoid_and_rest(0.0 - u if origin_mode else u)
                    state = kept * load(h, own, left, 0.0) + taken * tanh(c)
                    store(h, own, left, state)
                    store(hidden.data, t * frame + j, left, state)
    return True


@compiled(VIEW, VIEW, VIEW, INDICES, INDICES, BOOLEAN, VIEW, VIEW, VIEW, VIEW, VIEW)
def _lstm(
    x: View,
    weight: View,
    bias: View,
    firsts: Array,
    lengths: Array,
    is_reverse: bool,
    states: View,
    memories: View,
    scratch: View,
    hidden: View,
    cell: View,
    part: int,
    parts: int,
) -> bool:
    frame, direction = weight.shape[0], -1 if is_reverse else 1
    for group in range(part * ROW_GROUP, len(lengths), parts * ROW_GROUP):
        running = min(ROW_GROUP, len(lengths) - group)
        h, c = advance(states.data, group * frame), advance(memories.data, group * frame)
        gates = advance(scratch.data, group * _SCRATCH_FRAMES * frame)
        for step in range(lengths[group]):
            while lengths[group + running - 1] <= step:
                running -= 1
            multiply(h, frame, 1, weight.data, gates, running, frame, 4 * frame, 0, 4 * frame)
            for s in range(running):
                t = firsts[group + s] + direction * step
                row, fed = advance(x.data, t * 4 * frame), advance(gates, s * 4 * frame)
                # Two passes, since one would be too long a chain to overlap with the next.
                for j in range(0, frame, LANES):
                    left, own = frame - j, s * frame + j
                    candidate = tanh(_gate(row, bias, j, fed, j, left))
                    admit = sigmoid(_gate(row, bias, frame + j, fed, frame + j, left))
                    keep = sigmoid(_gate(row, bias, 2 * frame + j, fed, 2 * frame + j, left))
                    memory = admit * candidate + keep * load(c, own, left, 0.0)
                    store(c, own, left, memory)
                    store(cell.data, t * frame + j, left, memory)
                for j in range(0, frame, LANES):
                    left, own = frame - j, s * frame + j
                    emit = sigmoid(_gate(row, bias, 3 * frame + j, fed, 3 * frame + j, left))
                    state = emit * tanh(load(c, own, left, 0.0))
                    store(h, own, left, state)
                    store(hidden.data, t * frame + j, left, state)
    return True


@on_cpu(shapes.gru, peers.gru, dtypes=FLOAT32_AND_HALVES)
def gru(
    x: Array,
    weight: Array,
    bias: Array = None,
    h0: Array = None,
    *,
    offsets: Offsets,
    is_reverse: bool = False,
    origin_mode: bool = False,
    into: Array,
) -> None:
    _run(_gru, x, weight, bias, [h0], offsets, [into], is_reverse, origin_mode)


@on_cpu(shapes.lstm, peers.lstm, dtypes=FLOAT32_AND_HALVES)
def lstm(
    x: Array,
    weight: Array,
    bias: Array = None,
    h0: Array = None,
    c0: Array = None,
    *,
    offsets: Offsets,
    is_reverse: bool = False,
    into: Any,
) -> None:
    _run(_lstm, x, weight, bias, [h0, c0], offsets, into, is_reverse)


def _run(
    kernel: Compiled,
    x: Array,
    weight: Array,
    bias: Array,
    first_states: list[Array],
    offsets: Offsets,
    into: list[Array],
    is_reverse: bool,
    *modes: bool,
) -> None:
    bounds, frame = on_host(offsets), len(weight)
    order = longest_first(bounds)
    starts, stops = bounds[:-1][order], bounds[1:][order]
    states = [
        np.zeros((len(order), frame), np.float32) if state is None else _single(state[order])
        for state in first_states
    ]
    scratch = np.empty(_SCRATCH_FRAMES * len(order) * frame, np.float32)
    outputs = [a if a.dtype == np.float32 else np.empty(a.shape, np.float32) for a in into]
    inputs = (_single(x), _single(weight), None if bias is None else _single(bias))
    walk = (stops - 1 if is_reverse else starts, stops - starts, is_reverse, *modes)
    kernel.sized(len(x) * weight.size // LANES)(*inputs, *walk, *states, scratch, *outputs, 0, 1)
    for given, output in zip(into, outputs, strict=True):
        if output is not given:
            given[...] = output


def _single(array: Array) -> Array:
    return np.ascontiguousarray(array, np.float32)
