"""What seqpool computes."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.offsets import Offsets

POWERS = {"sum": 0.0, "avg": 1.0, "sqrt": 0.5}
"""Column sums are divided by the number of rows to this power."""


def divisor(rows: int, pool_type: str) -> float:
    """What the sums of `rows` rows are divided by. An empty sequence pools to zeros."""
    return float(max(rows, 1) ** POWERS[pool_type])


def seqpool(x: Array, *, pool_type: str = "sum", offsets: Offsets = None) -> Array:
    """Sum each column of `x` [rows, width].

    A `pool_type` of "avg" divides the sums by the number of rows, and "sqrt" by its root. With
    `offsets`, which delimit sequences of rows, each sequence gets a row of its own.
    """
    if offsets is None:
        return x.sum(axis=0) / divisor(len(x), pool_type)
    pooled = [seqpool(x[start:stop], pool_type=pool_type) for start, stop in pairwise(offsets)]
    return np.stack(pooled) if pooled else x[:0].copy()
