"""The arguments that gru and lstm take."""

from __future__ import annotations

from kernbench.kernels.support.arrays import Array, Shape
from kernbench.kernels.support.checks import axes_of, expect_shape, shape_of
from kernbench.kernels.support.offsets import Offsets, count_sequences


def gru(
    x: Array,
    weight: Array,
    bias: Array = None,
    h0: Array = None,
    *,
    offsets: Offsets,
    is_reverse: bool = False,
    origin_mode: bool = False,
) -> list[Shape]:
    return [_of_states(3, x, weight, bias, offsets, h0=h0)]


def lstm(
    x: Array,
    weight: Array,
    bias: Array = None,
    h0: Array = None,
    c0: Array = None,
    *,
    offsets: Offsets,
    is_reverse: bool = False,
) -> list[Shape]:
    return [_of_states(4, x, weight, bias, offsets, h0=h0, c0=c0)] * 2


def _of_states(
    gates: int, x: Array, weight: Array, bias: Array, offsets: Offsets, **first_states: Array
) -> Shape:
    rows, _ = axes_of("x", x, "rows", f"{gates} * frame")
    frame, _ = axes_of("weight", weight, "frame", f"{gates} * frame")
    expect_shape("weight", weight, (frame, gates * frame))
    expect_shape("x", x, (rows, gates * frame))
    if bias is not None and shape_of("bias", bias) != (1, gates * frame):
        expect_shape("bias", bias, (gates * frame,))
    sequences = count_sequences(offsets, rows)
    for name, state in first_states.items():
        if state is not None:
            expect_shape(name, state, (sequences, frame))
    return rows, frame
