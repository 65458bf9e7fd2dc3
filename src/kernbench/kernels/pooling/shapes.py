"""The arguments that seqpool takes."""

from __future__ import annotations

from kernbench import UsageError
from kernbench.kernels.pooling.reference import POWERS
from kernbench.kernels.support.arrays import Array, Shape
from kernbench.kernels.support.checks import axes_of
from kernbench.kernels.support.offsets import Offsets, count_sequences


def seqpool(x: Array, *, pool_type: str = "sum", offsets: Offsets = None) -> list[Shape]:
    rows, width = axes_of("x", x, "rows", "width")
    if not isinstance(pool_type, str) or pool_type not in POWERS:
        raise UsageError(f"unknown pool_type {pool_type!r}; use one of: {', '.join(POWERS)}")
    return [(width,) if offsets is None else (count_sequences(offsets, rows), width)]
