"""The arguments that the cells take."""

from __future__ import annotations

from kernbench import UsageError
from kernbench.kernels.support.arrays import Array, Shape
from kernbench.kernels.support.checks import axes_of, expect_shape


def _width(gates: Array, count: int) -> int:
    (size,) = axes_of("gates", gates, f"{count} * d")
    if size % count:
        raise UsageError(f"gates has {size} elements; pass {count} gates of equal length, joined")
    return size // count


def lstm_c1h1(gates: Array, wp: Array = None, *, use_peephole: bool = False) -> list[Shape]:
    d = _width(gates, 4)
    if use_peephole:
        if wp is None:
            raise UsageError(f"use_peephole needs weights; pass wp of shape ({3 * d},)")
        expect_shape("wp", wp, (3 * d,))
    return [(d,), (d,)]


def lstm_ctht(
    gates: Array, c_prev: Array, wp: Array = None, *, use_peephole: bool = False
) -> list[Shape]:
    outputs = lstm_c1h1(gates, wp, use_peephole=use_peephole)
    expect_shape("c_prev", c_prev, outputs[0])
    return outputs


def gru_h1(gates: Array) -> list[Shape]:
    return [(_width(gates, 3),)]


def gru_ht_part1(gates: Array, h_prev: Array) -> list[Shape]:
    outputs = gru_h1(gates)
    expect_shape("h_prev", h_prev, outputs[0])
    return outputs


gru_ht_part2 = gru_ht_part1
