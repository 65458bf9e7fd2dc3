"""What gru and lstm compute.

The columns of x and bias are [update, reset, candidate] for gru, and [candidate, input, forget,
output] for lstm.
"""

from __future__ import annotations

from itertools import pairwise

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
    frame = len(weight)
    gate_weight, candidate_weight = split_weight(weight)
    inputs = x if bias is None else x + bias
    hidden = np.zeros((len(x), frame), x.dtype)
    for sequence, (start, stop) in enumerate(pairwise(offsets)):
        h = np.zeros(frame, x.dtype) if h0 is None else h0[sequence]
        for t in reversed(range(start, stop)) if is_reverse else range(start, stop):
            gates = sigmoid(inputs[t, : 2 * frame] + h @ gate_weight)
            u, r = gates[:frame], gates[frame:]
            c = np.tanh(inputs[t, 2 * frame :] + (r * h) @ candidate_weight)
            hidden[t] = h = u * h + (1 - u) * c if origin_mode else (1 - u) * h + u * c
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
    frame = len(weight)
    inputs = x if bias is None else x + bias
    hidden, cell = np.zeros((len(x), frame), x.dtype), np.zeros((len(x), frame), x.dtype)
    for sequence, (start, stop) in enumerate(pairwise(offsets)):
        h, c = (np.zeros(frame, x.dtype) if s is None else s[sequence] for s in (h0, c0))
        for t in reversed(range(start, stop)) if is_reverse else range(start, stop):
            c, h = lstm_ctht(inputs[t] + h @ weight, c)
            hidden[t], cell[t] = h, c
    return hidden, cell
