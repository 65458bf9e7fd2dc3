"""gru one time step at a time over all sequences, in operations that every array library has."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernbench.kernels.recurrent.reference import split_weight
from kernbench.kernels.support.arrays import Array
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
        frame = len(weight)
        gate_weight, candidate_weight = split_weight(weight)
        order, rows, running = _schedule(on_host(offsets), is_reverse)
        inputs = x[rows] if bias is None else x[rows] + bias
        h = self.zeros(x, (len(order), frame)) if h0 is None else h0[order]
        states = self.zeros(x, (len(x), frame))
        done = 0
        for count in running:
            a, h = inputs[done : done + count], h[:count]
            gates = self.sigmoid(a[:, : 2 * frame] + h @ gate_weight)
            u, r = gates[:, :frame], gates[:, frame:]
            c = self.library.tanh(a[:, 2 * frame :] + (r * h) @ candidate_weight)
            states[done : done + count] = h = (
                u * h + (1 - u) * c if origin_mode else (1 - u) * h + u * c
            )
            done += count
        hidden = self.zeros(x, states.shape) if into is None else into
        hidden[rows] = states
        return hidden


def _schedule(bounds: Array, is_reverse: bool) -> tuple[Array, Array, list[int]]:
    """The order of the sequences, the rows in order of time, and how many each step takes."""
    order = longest_first(bounds)
    starts, stops = bounds[:-1][order], bounds[1:][order]
    steps = np.arange((stops - starts).max(initial=0))[:, None]
    is_running = steps < stops - starts
    rows = stops - 1 - steps if is_reverse else starts + steps
    return order, rows[is_running], is_running.sum(axis=1).tolist()
