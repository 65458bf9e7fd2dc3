"""The error that one element may have."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from kernbench.accuracy.tolerance import rounding, rows
from kernbench.accuracy.tolerance.noise import Level
from kernbench.arrays import compute, dtypes, frameworks
from kernbench.arrays.compute import Array
from kernbench.arrays.dtypes import Host
from kernbench.arrays.precision import Precision


def deviations_for(count: float) -> float:
    """How many the worst of so many errors may reach.

    Normal errors would need sqrt(2 ln n) and a margin. Those of products have longer tails.
    """
    return 4.5 + 0.25 * math.log2(max(1, count))


@dataclass(frozen=True)
class Tolerance:
    """`relative * |expected|`, or half an ulp and some deviations of the noise; plus `absolute`."""

    relative: float = 0.0
    absolute: float = 0.0
    stored: Precision | None = None
    """That of the output's dtype. None for integers, and where the test has set the tolerance."""
    precision: Precision | None = None
    level: Level | None = None

    def allowed(self, sizes: Array, span: slice, count: int, noise: Array = None) -> Array:
        """For those rows of an output that has `count` elements."""
        allowed = sizes * self.relative
        if self.stored and (self.level or not self.relative):
            by_noise = rounding.ulp(sizes, self.stored) / 2
            if self.level:
                noise = self.level.at(span, sizes) if noise is None else noise
                by_noise += deviations_for(count) * noise
            allowed = compute.namespace(sizes).maximum(allowed, by_noise)
        if self.level and self.level.steps is not None:
            allowed += self.level.steps[span]
        return allowed + self.absolute


def errors(got: Array, expected: Array) -> tuple[Array, Array]:
    """got - expected, and its size: 0 for the same inf or for two NaNs, otherwise never NaN."""
    if not (
        dtypes.is_inexact(frameworks.dtype_of(got))
        or dtypes.is_inexact(frameworks.dtype_of(expected))
    ):
        gap = compute.beside(_integer_distance(*map(frameworks.to_host, (got, expected))), expected)
        return gap, gap
    wide = compute.widened(got)
    error = (
        wide if dtypes.is_inexact(frameworks.dtype_of(got)) else compute.as_float64(got)
    ) - expected
    gap = abs(error)
    if not math.isfinite(float(gap.max())):
        xp = compute.namespace(gap)
        meant = _overflowed(expected, frameworks.dtype_of(got))
        alike = (wide == meant) | ((wide != wide) & (meant != meant))
        gap = xp.where(xp.isfinite(gap), gap, xp.where(alike, xp.zeros_like(gap), math.inf))
        error = rows.finite(error)
    return error, gap


def sizes_of(expected: Array) -> Array:
    """Magnitudes in float64, with zero for inf and NaN."""
    sizes = abs(
        expected
        if dtypes.is_inexact(frameworks.dtype_of(expected))
        else compute.as_float64(expected)
    )
    return sizes if math.isfinite(float(sizes.max())) else rows.finite(sizes)


def _overflowed(expected: Array, dtype: dtypes.DType) -> Array:
    """A reference beyond the output's range is rightly stored as inf, or NaN if it has no inf."""
    if not dtypes.is_inexact(dtype):
        return expected
    with np.errstate(all="ignore"):
        host = frameworks.to_host(expected).astype(dtype).astype(dtypes.wide(dtype))
    return compute.beside(host, expected)


def _integer_distance(got: Host, wanted: Host) -> Host:
    """Exact even where float64 cannot tell two values apart."""
    first, second = got.astype(np.uint64), wanted.astype(np.uint64)
    wrapped = np.where(got > wanted, first - second, second - first).astype(np.float64)
    rough = np.abs(got.astype(np.float64) - wanted.astype(np.float64))
    gap: Host = np.where(rough < 2.0**62, wrapped, rough)
    return gap
