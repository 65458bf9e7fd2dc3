"""One time step at a time over all sequences, in operations that every array library has."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernbench.kernels.recurrent.reference import split_weight
from kernbench.kernels.support.arrays import Array, buffers
from kernbench.kernels.support.offsets import Offsets, on_host


def longest_first(bounds: Array) -> Array:
    """In this order, the sequences that are still running are always the first ones."""
    return np.argsort(bounds[:-1] - bounds[1:], kind="stable")


@dataclass(frozen=True)
class Stepwise:
    """`library` has `tanh`, and `zeros(like, shape)` makes an array beside `like`."""

    library: Any
    sigmoid: Callable[[Array], Array]
    zeros: Callable[[Array, tuple[int, int]], Array]

    def gru(
        self,
        x: Array,
        weight: Array,
        bias: Array = None,
        h0: Array = None,
        *,
        offsets: Offsets,
        is_reverse: bool = False,
        origin_mode: bool = False,
        into: Array = None,
    ) -> Array:
        weights = split_weight(weight)

        def step(inputs: Array, h: Array) -> tuple[Array, ...]:
            return (self.gru_step(inputs, h, *weights, origin_mode),)

        return self._walk(step, x, bias, len(weight), [h0], offsets, is_reverse, into)[0]

    def lstm(
        self,
        x: Array,
        weight: Array,
        bias: Array = None,
        h0: Array = None,
        c0: Array = None,
        *,
        offsets: Offsets,
        is_reverse: bool = False,
        into: Any = None,
    ) -> tuple[Array, ...]:
        def step(inputs: Array, h: Array, c: Array) -> tuple[Array, ...]:
            return self.lstm_step(inputs, h, c, weight)

        return self._walk(step, x, bias, len(weight), [h0, c0], offsets, is_reverse, into)

    def gru_step(
        self,
        inputs: Array,
        h: Array,
        gate_weight: Array,
        candidate_weight: Array,
        origin_mode: bool,
    ) -> Array:
        frame = h.shape[1]
        gates = self.sigmoid(inputs[:, : 2 * frame] + h @ gate_weight)
        u, r = gates[:, :frame], gates[:, frame:]
        c = self.library.tanh(inputs[:, 2 * frame :] + (r * h) @ candidate_weight)
        return u * h + (1 - u) * c if origin_mode else (1 - u) * h + u * c

    def lstm_step(self, inputs: Array, h: Array, c: Array, weight: Array) -> tuple[Array, Array]:
        frame, gates = h.shape[1], inputs + h @ weight
        opened = self.sigmoid(gates[:, frame:])
        admit, keep, emit = (opened[:, i * frame : (i + 1) * frame] for i in range(3))
        c = admit * self.library.tanh(gates[:, :frame]) + keep * c
        return emit * self.library.tanh(c), c

    def _walk(
        self,
        step: Callable[..., tuple[Array, ...]],
        x: Array,
        bias: Array,
        frame: int,
        first_states: list[Array],
        offsets: Offsets,
        is_reverse: bool,
        into: Any,
    ) -> tuple[Array, ...]:
        """Each state after each row of x. `step(inputs, *states)` gives the next states."""
        order, rows, running = _schedule(on_host(offsets), is_reverse)
        inputs = x[rows] if bias is None else x[rows] + bias
        states: Sequence[Array] = [
            self.zeros(x, (len(order), frame)) if s is None else s[order] for s in first_states
        ]
        histories = [self.zeros(x, (len(x), frame)) for _ in states]
        done = 0
        for count in running:
            states = step(inputs[done : done + count], *[state[:count] for state in states])
            for history, state in zip(histories, states, strict=True):
                history[done : done + count] = state
            done += count
        outputs = buffers(into) or tuple(self.zeros(x, (len(x), frame)) for _ in histories)
        for output, history in zip(outputs, histories, strict=True):
            output[rows] = history
        return outputs


def _schedule(bounds: Array, is_reverse: bool) -> tuple[Array, Array, list[int]]:
    """The order of the sequences, the rows in order of time, and how many each step takes."""
    order = longest_first(bounds)
    starts, stops = bounds[:-1][order], bounds[1:][order]
    steps = np.arange((stops - starts).max(initial=0))[:, None]
    is_running = steps < stops - starts
    rows = stops - 1 - steps if is_reverse else starts + steps
    return order, rows[is_running], is_running.sum(axis=1).tolist()
