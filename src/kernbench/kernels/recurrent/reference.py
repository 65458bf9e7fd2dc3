"""What gru and lstm compute.

The columns of x and bias are [update, reset, candidate] for gru, and [candidate, input, forget,
output] for lstm.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kernbench.kernels.cells.reference import lstm_ctht
from kernbench.kernels.support.activations import sigmoid
from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.offsets import Offsets


def split_weight(weight: Array) -> tuple[Array, Array]:
    """The gates' [F, 2F] and the candidate's [F, F]: blocks of memory, not slices of columns."""
    frame, flat = len(weight), weight.ravel()
    cut = 2 * frame * frame
    return flat[:cut].reshape(frame, 2 * frame), flat[cut:].reshape(frame, frame)


def gru(
    x: Array,
    weight: Array,
    bias: Array = None,
    h0: Array = None,
    *,
    offsets: Offsets,
    is_reverse: bool = False,
    origin_mode: bool = False,
) -> Array:
    """Run a GRU over the sequences that `offsets` delimit in `x` [rows, 3F], and give its states.

    `x` is already projected, and `bias` [3F] is added to it. `weight` [F, 3F] holds a matrix [F,
    2F] for the gates and then one [F, F] for the candidate, one after the other in memory. `h0` has
    a first state for each sequence. `is_reverse` runs each sequence from its end. With
    `origin_mode` the update gate weighs the old state, and otherwise the candidate.
    """
    frame = len(weight)
    gate_weight, candidate_weight = split_weight(weight)
    inputs = x if bias is None else x + bias
    hidden = np.zeros((len(x), frame), x.dtype)
    h = np.zeros((len(offsets) - 1, frame), x.dtype) if h0 is None else h0
    for going_on, rows in _steps(offsets, is_reverse):
        given, h = inputs[rows], h[going_on]
        u, r = np.split(sigmoid(given[:, : 2 * frame] + h @ gate_weight), 2, axis=1)
        c = np.tanh(given[:, 2 * frame :] + (r * h) @ candidate_weight)
        hidden[rows] = h = u * h + (1 - u) * c if origin_mode else (1 - u) * h + u * c
    return hidden


def lstm(
    x: Array,
    weight: Array,
    bias: Array = None,
    h0: Array = None,
    c0: Array = None,
    *,
    offsets: Offsets,
    is_reverse: bool = False,
) -> tuple[Array, Array]:
    """Run an LSTM over the sequences that `offsets` delimit in `x` [rows, 4F], and give h and c.

    `x` is already projected, and `bias` [4F] is added to it. `weight` [F, 4F] multiplies the hidden
    state. `h0` and `c0` have a first hidden and cell state for each sequence. `is_reverse` runs
    each sequence from its end.
    """
    frame = len(weight)
    inputs = x if bias is None else x + bias
    hidden, cell = np.zeros((len(x), frame), x.dtype), np.zeros((len(x), frame), x.dtype)
    h, c = (np.zeros((len(offsets) - 1, frame), x.dtype) if s is None else s for s in (h0, c0))
    for going_on, rows in _steps(offsets, is_reverse):
        c, h = lstm_ctht(inputs[rows] + h[going_on] @ weight, c[going_on])
        hidden[rows], cell[rows] = h, c
    return hidden, cell


def _steps(offsets: Offsets, is_reverse: bool) -> Iterator[tuple[Array, Array]]:
    """For each time step, which of the last step's sequences go on, and their rows."""
    starts, stops = np.asarray(offsets[:-1], np.int64), np.asarray(offsets[1:], np.int64)
    for step in range((stops - starts).max(initial=0)):
        going_on = np.flatnonzero(stops - starts > step)
        starts, stops = starts[going_on], stops[going_on]
        yield going_on, stops - 1 - step if is_reverse else starts + step
