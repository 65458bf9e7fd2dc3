"""What the cells compute.

LSTM gates are [candidate, input, forget, output] and peepholes [input, forget, output].
GRU gates are [update, reset, candidate].
"""

from __future__ import annotations

import numpy as np

from kernbench.kernels.support.activations import sigmoid
from kernbench.kernels.support.arrays import Array


def lstm_ctht(
    gates: Array, c_prev: Array, wp: Array = None, *, use_peephole: bool = False
) -> tuple[Array, Array]:
    """Take one step of an LSTM from the cell state `c_prev` [d], and give c and h.

    `gates` [4d] are the pre-activations of the candidate, input, forget and output gates. With
    `use_peephole`, `wp` [3d] weighs the cell state in the last three.
    """
    g, i, f, o = np.split(gates, 4, axis=-1)
    pi, pf, po = np.split(wp, 3) if use_peephole else (None, None, None)
    c = _gate(i, pi, c_prev) * np.tanh(g) + _gate(f, pf, c_prev) * c_prev
    return c, _gate(o, po, c) * np.tanh(c)


def lstm_c1h1(gates: Array, wp: Array = None, *, use_peephole: bool = False) -> tuple[Array, Array]:
    """Take the first step of an LSTM, from a cell state of zeros, and give c and h.

    `gates`, `wp` and `use_peephole` are those of `lstm_ctht`.
    """
    g, i, _, o = np.split(gates, 4)
    po = np.split(wp, 3)[2] if use_peephole else None
    c = sigmoid(i) * np.tanh(g)
    return c, _gate(o, po, c) * np.tanh(c)


def _gate(value: Array, peephole: Array, c: Array) -> Array:
    return sigmoid(value if peephole is None else value + peephole * c)


def gru_h1(gates: Array) -> Array:
    """Give a GRU's first state, sigmoid(u) * tanh(s), from the `gates` [3d] u, r and s."""
    u, _, s = np.split(gates, 3)
    return sigmoid(u) * np.tanh(s)


def gru_ht_part1(gates: Array, h_prev: Array) -> Array:
    """Reset a GRU's state `h_prev` [d] to sigmoid(r) * h_prev, by the `gates` [3d] u, r and s."""
    _, r, _ = np.split(gates, 3)
    return sigmoid(r) * h_prev


def gru_ht_part2(gates: Array, h_prev: Array) -> Array:
    """Move a GRU's state `h_prev` [d] to tanh(s) by sigmoid(u), for the `gates` [3d] u, r and s."""
    u, _, s = np.split(gates, 3)
    return sigmoid(u) * np.tanh(s) + sigmoid(-u) * h_prev  # 1 - sigmoid(u), without cancellation
