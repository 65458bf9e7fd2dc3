"""Offsets of ragged batches: sequence s owns rows offsets[s] to offsets[s + 1] - 1."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kernbench import UsageError
from kernbench.kernels.support import arrays

Offsets: TypeAlias = Any
"""A list, a tuple or an array of integers."""
_NOT_FLAT = "offsets are not a flat list of integers; pass one such as (0, 4, 9)"


def on_host(offsets: Offsets) -> NDArray[np.int64]:
    try:
        values = np.asarray(offsets.tolist() if arrays.is_on_gpu(offsets) else offsets)
    except ValueError:
        raise UsageError(_NOT_FLAT) from None
    _expect_integers(values)
    return values.astype(np.int64)


def count_sequences(offsets: Offsets, rows: int) -> int:
    """Count the sequences and refuse bad offsets. CUDA code clamps those that are on a GPU."""
    if arrays.is_on_gpu(offsets):
        _expect_integers(offsets)
        return len(offsets) - 1
    values = on_host(offsets)
    if values[0] != 0 or values[-1] != rows:
        raise UsageError(
            f"offsets run from {values[0]} to {values[-1]}, but x has {rows} rows; "
            f"start them at 0 and end them at {rows}"
        )
    if (falls := values[1:] < values[:-1]).any():
        raise UsageError(
            f"offsets fall after index {falls.argmax()}; pass the running sum of the lengths"
        )
    return len(values) - 1


def _expect_integers(values: arrays.Array) -> None:
    if values.ndim != 1 or not len(values) or "int" not in arrays.dtype_name(values.dtype):
        raise UsageError(_NOT_FLAT)
