"""seqpool on NumPy or CuPy arrays."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from kernbench.kernels.pooling.reference import divisor
from kernbench.kernels.support.arrays import Array, deliver
from kernbench.kernels.support.offsets import Offsets, on_host


def seqpool(
    x: Array, *, pool_type: str = "sum", offsets: Offsets = None, into: Array = None
) -> Array:
    if offsets is None:
        out = x.sum(axis=0, out=into)
        if pool_type != "sum":
            out /= divisor(len(x), pool_type)
        return out
    # A sum per sequence is several times faster than add.reduceat along the first axis.
    bounds = on_host(offsets).tolist()
    out = np.empty_like(x, shape=(len(bounds) - 1, x.shape[1]), order="C")
    for row, (start, stop) in zip(out, pairwise(bounds), strict=True):
        seqpool(x[start:stop], pool_type=pool_type, into=row)
    return deliver(out, into)
