"""The error that the reference has when it runs as it is written, in the kernel's dtypes."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from kernbench.accuracy import limits
from kernbench.accuracy.tolerance import bounds, rounding, rows
from kernbench.accuracy.tolerance.bounds import Tolerance
from kernbench.accuracy.tolerance.noise import Deviations, Noise
from kernbench.arrays import compute, frameworks
from kernbench.arrays.compute import Array


class OwnError:
    """That of one output. Its arrays have the shape of `rows.grid`."""

    def __init__(self, own: Array | None, expected: Array, plain: Tolerance) -> None:
        """A reference that gave no `own` result counts as erring by one rounding."""
        self.is_known, self._plain = own is not None, plain
        self._expected = rows.grid(rows.inexact(expected))
        self._own = self._stored(self._expected if own is None else rows.grid(rows.inexact(own)))

    @cached_property
    def lost(self) -> Array:
        """True where the reference's result has nothing to do with the expected one."""
        scales = rows.sizes(self._expected).clip(rows.typical(self._expected), None)
        return bounds.errors(self._own, self._expected)[1] > limits.LOST_SHARE * scales

    def usual(self) -> Array:
        """Its mean error in each element's row. Exact zeros have the typical error of the rest."""
        gaps = rows.sizes(self._own - self._expected)
        of_zeros = compute.as_float64(self._expected == 0) * rows.typical(gaps)
        return gaps.mean(1)[:, None] + of_zeros

    def nearby(self, *, only_lost: bool) -> Array:
        """Its largest error around each element. A kernel may have its own largest at another."""
        gaps = rows.sizes(self._own - self._expected)
        return rows.largest_nearby(gaps * self.lost if only_lost else gaps) * limits.NEAR_OWN

    @cached_property
    def noise(self) -> Noise:
        deviations = Deviations(self._expected)
        # The rounding of the store is allowed for apart from any noise.
        is_nearest = self._own == self._stored(self._expected)
        deviations.add(deviations.moved(self._own) * ~(self.lost | is_nearest))
        return deviations.noise()

    @cached_property
    def share(self) -> float:
        """Its root mean square over that of the expected values."""
        return self._figures[0] / (self._measured(rows.sizes(self._expected))[0] or 1)

    def keeps_to(self, tolerance: Tolerance) -> bool:
        sizes = rows.sizes(self._expected)
        allowed = tolerance.allowed(sizes, slice(None), compute.size(sizes))[0]
        return not bool((bounds.errors(self._own, self._expected)[1] > allowed).any())

    def is_alike(self, got: Array) -> Array:
        """True where a kernel has given what the reference gives."""
        wide, xp = rows.grid(rows.inexact(got)), compute.namespace(self._own)
        near = abs(wide - self._own) <= rows.sizes(self._own) * self._plain.relative
        return near | ~(xp.isfinite(wide) | xp.isfinite(self._own))

    def ratios(self, got: Array, margins: list[Array]) -> tuple[float, float]:
        """A kernel's error over this one: as a root mean square, and at the worst element."""
        gap = bounds.errors(rows.grid(got), self._expected)[1]
        for margin in margins:
            gap = compute.namespace(gap).where(gap <= margin, 0.0, gap)
        return self.times((gap - self._plain.underflow(rows.sizes(self._expected))).clip(0, None))

    def times(self, gap: Array) -> tuple[float, float]:
        """The same for errors of these sizes."""
        rms, worst = np.nan_to_num(np.divide(self._measured(gap), self._figures), posinf=math.inf)
        return float(rms), float(worst)

    def median_ratio(self, got: Array) -> float:
        """A kernel's usual error over this one's root mean square. A few jumps do not move it."""
        gap = bounds.errors(rows.grid(got), self._expected)[1] * self._weights
        usual = np.median(frameworks.to_host(compute.spaced(gap, 1024)))
        return float(usual / np.float64(self._figures[0]))

    @cached_property
    def _figures(self) -> tuple[float, float]:
        """Those of `_measured`, and at least those of one rounding."""
        sizes = rows.sizes(self._expected)
        rms, worst = self._measured(rows.sizes(self._own - self._expected))
        if self._plain.precision is None:
            return rms, worst
        ulp_rms, ulp = self._measured(rounding.ulp(sizes, self._plain.precision) * (sizes > 0))
        return max(rms, ulp_rms / math.sqrt(12)), max(worst, ulp / 2)

    def _stored(self, values: Array) -> Array:
        stored = self._plain.stored
        if not (stored and stored.is_narrow):
            return values
        return compute.namespace(values).where(
            values == values, rounding.stored(values, stored), values
        )

    def _measured(self, gap: Array) -> tuple[float, float]:
        weighted = gap * self._weights
        worst = float(weighted.max())
        if not 0 < worst < math.inf:
            return worst, worst
        return worst * math.sqrt(float(((weighted / worst) ** 2).mean())), worst

    @cached_property
    def _weights(self) -> Array | float:
        """Below 1 for the rows that are larger than usual, which would otherwise decide alone."""
        if self._expected.shape[1] == 1:
            return 1.0
        sizes = frameworks.to_host(rows.sizes(self._expected).sum(1))
        # Where a function saturates, most rows may be next to nothing.
        usual = max(rows.typical(sizes), float(sizes.mean()) / len(sizes)) or 1
        return compute.beside(usual / np.maximum(sizes, usual)[:, None], self._expected)
