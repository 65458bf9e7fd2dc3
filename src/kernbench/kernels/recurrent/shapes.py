"""The arguments that gru takes."""

from __future__ import annotations

from kernbench.kernels.support.arrays import Array, Shape
from kernbench.kernels.support.checks import axes_of, expect_shape, shape_of
from kernbench.kernels.support.offsets import Offsets, count_sequences

DTYPES = ("float32", "float16")
"""What tuned code takes. It stores float16 but computes in float32."""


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
    rows, _ = axes_of("x", x, "rows", "3 * frame")
    frame, _ = axes_of("weight", weight, "frame", "3 * frame")
    expect_shape("weight", weight, (frame, 3 * frame))
    expect_shape("x", x, (rows, 3 * frame))
    if bias is not None and shape_of("bias", bias) != (1, 3 * frame):
        expect_shape("bias", bias, (3 * frame,))
    sequences = count_sequences(offsets, rows)
    if h0 is not None:
        expect_shape("h0", h0, (sequences, frame))
    return [(rows, frame)]
