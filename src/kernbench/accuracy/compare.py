"""Element-by-element comparison, in chunks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kernbench.arrays import chunks, dtypes
from kernbench.arrays.dtypes import Host


@dataclass(frozen=True)
class Tolerance:
    """Each element may be off by `relative * |expected| + absolute + slack[element]`."""

    relative: float = 0.0
    absolute: float = 0.0
    slack: Host | None = None

    def at(self, wanted: Host, span: slice) -> Host:
        allowed: Host = np.abs(wanted.astype(_wide(wanted), copy=False))
        if not np.isfinite(allowed.max()):
            allowed[~np.isfinite(allowed)] = 0
        allowed *= self.relative
        allowed += self.absolute
        return allowed if self.slack is None else allowed + self.slack[span]


@dataclass(frozen=True)
class Mismatch:
    wrong: Host
    """True for each element that is out of tolerance, in the output's shape."""
    worst: tuple[int, ...]
    allowed_at_worst: float
    passing_atol: float
    passing_rtol: float


class Comparison:
    """Compares one output under growing tolerances, without going over passed elements again."""

    def __init__(self, got: Host, expected: Host) -> None:
        self._got, self._expected = got, expected
        self._passed = 0
        self.largest_error = self.total_error = 0.0

    def passes(self, tolerance: Tolerance) -> bool:
        for span, wanted, error in self._errors(self._passed):
            largest = float(error.max())
            if largest > 0 and not (error <= tolerance.at(wanted, span)).all():
                return False
            self.largest_error = max(self.largest_error, largest)
            self.total_error += float(error.sum())
            self._passed = span.stop
        return True

    def accept(self, largest_error: float, total_error: float) -> None:
        """For a result that has been found right in another way."""
        self.largest_error, self.total_error = largest_error, total_error
        self._passed = self._got.size

    def mismatch(self, tolerance: Tolerance) -> Mismatch:
        wrong = np.empty(self._got.size, bool)
        worst, excess, allowed_at_worst, atol, rtol = 0, (-1.0, 0.0), 0.0, 0.0, 0.0
        for span, wanted, error in self._errors(0):
            allowed = tolerance.at(wanted, span)
            wrong[span] = error > allowed
            ratio = np.where(wrong[span], error / allowed, 0)
            # Exact comparisons make every ratio infinite, so the error itself breaks ties.
            at = int(np.argmax(np.where(ratio == ratio.max(), error, -1)))
            if (ratio[at], error[at]) > excess:
                worst, excess, allowed_at_worst = (
                    span.start + at,
                    (ratio[at], error[at]),
                    allowed[at],
                )
            size = np.abs(wanted.astype(_wide(wanted)))
            atol = max(atol, float(error.max()))
            rtol = max(rtol, float(np.where(error > 0, error / np.nan_to_num(size), 0).max()))
        index = tuple(map(int, np.unravel_index(worst, self._got.shape)))
        return Mismatch(wrong.reshape(self._got.shape), index, float(allowed_at_worst), atol, rtol)

    def _errors(self, start: int) -> Iterator[tuple[slice, Host, Host]]:
        for span in chunks.spans(self._got.size, start):
            wanted = chunks.take(self._expected, span)
            yield span, wanted, distance(chunks.take(self._got, span), wanted)


def distance(got: Host, wanted: Host) -> Host:
    """|got - wanted| in float64: 0 for the same inf or for two NaNs, otherwise never NaN."""
    if got.dtype.kind in "biu" and wanted.dtype.kind in "biu":
        return _integer_distance(got, wanted)
    gap: Host = np.abs(
        got.astype(_wide(got), copy=False) - wanted.astype(_wide(wanted), copy=False)
    )
    if not np.isfinite(gap.max(initial=0)):
        odd = ~np.isfinite(gap)
        seen, meant = got[odd], wanted[odd]
        # A reference beyond the output's range is rightly stored as inf.
        meant = meant.astype(got.dtype) if dtypes.is_inexact(got.dtype) else meant
        gap[odd] = np.where((seen == meant) | ((seen != seen) & (meant != meant)), 0, np.inf)
    return gap


def largest_finite(array: Host) -> float:
    peak = 0.0
    for span in chunks.spans(array.size):
        piece = chunks.take(array, span)
        sizes = np.abs(piece.astype(_wide(piece), copy=False))
        largest = sizes.max()
        peak = max(
            peak, largest if np.isfinite(largest) else sizes[np.isfinite(sizes)].max(initial=0)
        )
    return float(peak)


def _integer_distance(got: Host, wanted: Host) -> Host:
    """Exact even where float64 cannot tell two values apart."""
    first, second = got.astype(np.uint64), wanted.astype(np.uint64)
    wrapped = np.where(got > wanted, first - second, second - first).astype(np.float64)
    rough = np.abs(got.astype(np.float64) - wanted.astype(np.float64))
    gap: Host = np.where(rough < 2.0**62, wrapped, rough)
    return gap


def _wide(array: Host) -> type[np.inexact]:
    return np.complex128 if array.dtype.kind == "c" else np.float64
