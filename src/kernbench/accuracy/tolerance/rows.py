"""Seeing an output as rows, since errors that a row shares are judged together."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from kernbench.accuracy import limits
from kernbench.arrays import compute, dtypes, frameworks
from kernbench.arrays.compute import Array
from kernbench.tensors.variations import BANDS

# A longer row would not be worked on in pieces.
_LONGEST = 1 << 20


def length(shape: Sequence[int]) -> int:
    """That of the last axis, with those before it where it is short. 1 if there are no rows."""
    found = 1
    for axis in reversed(shape[1:]):
        found *= axis
        if found >= limits.SHORTEST_ROW:
            return found if found <= _LONGEST else 1
    return 1


def grid(array: Array) -> Array:
    return array.reshape(-1, length(array.shape))


def largest_nearby(sizes: Array) -> Array:
    """For each element of the grid, the largest size in its band of a mixed stress draw."""
    sizes = grid(sizes)
    found, count = 0 * sizes, len(sizes)
    for span in (slice(count * at // BANDS, count * (at + 1) // BANDS) for at in range(BANDS)):
        found[span] = sizes[span].max() if span.stop > span.start else 0
    return found


def typical(array: Array) -> float:
    """The median of the magnitudes that are neither zero nor infinite."""
    some = np.abs(frameworks.to_host(compute.spaced(array, 1024)))
    some = some[np.isfinite(some) & (some > 0)]
    return float(np.median(some)) if some.size else 0.0


def weights(expected: Array, typical: float) -> Array:
    """For measuring a slope: elements above the typical size all count alike, not by their size."""
    scaled = expected / (typical or 1)
    return scaled.conj() / (abs(scaled) ** 2 + 1)


def finite(array: Array) -> Array:
    """With zero for inf and NaN."""
    return compute.namespace(array).nan_to_num(array, nan=0.0, posinf=0.0, neginf=0.0)


def inexact(array: Array) -> Array:
    """In float64 or complex128. An array that is so already is not copied."""
    dtype = frameworks.dtype_of(array)
    if not dtypes.is_inexact(dtype):
        return compute.as_float64(array)
    return array if dtype == dtypes.wide(dtype) else compute.widened(array)


def sizes(array: Array) -> Array:
    """Magnitudes in float64, with zero for inf and NaN."""
    found = abs(inexact(array))
    return found if math.isfinite(float(found.max())) else finite(found)
