"""Judging an output under one tolerance: its worst element, and its errors taken together."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto

import numpy as np

from kernbench.accuracy.tolerance import limits, rounding, rows
from kernbench.accuracy.tolerance.limits import Tolerance
from kernbench.accuracy.tolerance.noise import Level
from kernbench.arrays import compute, frameworks
from kernbench.arrays.compute import Array
from kernbench.arrays.dtypes import Host

# Fewer errors than these say nothing of their rms, or of a scale, that the worst of them does not.
FEWEST_FOR_WHOLE, _FEWEST_FOR_SCALE = 64, 4
# The shaken reference rounds at every step, so an honest kernel's errors have an rms of 1 or less
# in units of the noise. The margin is for one that takes twice as many steps.
_RMS_LIMIT = 1.5
# So that a few wild errors, which the worst element answers for, do not decide the rms.
_RMS_CLIP = 4.0
# A library function's error is smooth in its argument, and so does not average out for ever.
_MOST_INDEPENDENT = 1024
# Without runs, the noise is taken to be that of two roundings.
_LEAST_NOISE_EPS = 0.3
# Cutting off loses half an ulp on average. Rounding to nearest loses nothing.
_TRUNCATION = (-0.65, -0.35)
_FEWEST_FOR_TRUNCATION = 256
# With this many runs, further ones seldom even double the noise.
_RUNS_BEFORE_GIVING_UP = 8


class Fault(Enum):
    ELEMENTS = auto()
    TRUNCATION = auto()
    SCALE = auto()
    ROW_SCALE = auto()
    NOISE = auto()


@dataclass
class Assessment:
    fault: Fault | None = None
    seen: float = 0.0
    """The figure that is at fault, beside its `limit`."""
    limit: float = 0.0
    row: int = 0
    largest_error: float = 0.0
    largest_allowed: float = 0.0
    wrong_count: int = 0
    scaled_rows: Host = field(default_factory=lambda: np.zeros(0, np.int64))
    """Those of `rows.grid` that are too large or too small as a whole."""
    whole_fault: Fault | None = None
    """A fault of the output as a whole, whether or not its rows have one too."""


def assess(
    got: Array, expected: Array, tolerance: Tolerance, *, in_full: bool = False
) -> Assessment:
    """Both are in one framework. Unless `in_full`, it stops at the first wrong element."""
    count, got, expected = compute.size(expected), rows.grid(got), rows.grid(expected)
    if not count:
        return Assessment()
    # In float32 and float64, plain rounding leaves no room for a mistake.
    precision = tolerance.precision
    as_whole = (
        bool(precision and (precision.is_narrow or tolerance.level)) and count >= _FEWEST_FOR_SCALE
    )
    typical = rows.typical(expected) if as_whole else None
    failed: list[slice] = []

    def add_up(span: slice) -> _Piece | None:
        if failed and not in_full:
            return None
        piece = _Piece(got[span], expected[span], tolerance, span, count, typical)
        failed.extend([span] * bool(piece.wrong_count))
        return piece

    pieces = [piece for piece in compute.in_pieces(add_up, expected) if piece]
    found = Assessment(
        largest_error=max(piece.largest_error for piece in pieces),
        largest_allowed=max(piece.largest_allowed for piece in pieces),
        wrong_count=sum(piece.wrong_count for piece in pieces),
    )
    if as_whole and (in_full or not failed):
        _judge_whole(found, pieces, tolerance, count, expected.shape[1])
    if found.wrong_count:
        found.fault = Fault.ELEMENTS
    return found


def in_stages(
    got: Array, expected: Array, plain: Tolerance, levels: Iterable[Level]
) -> Iterator[tuple[Tolerance, Assessment]]:
    """Under each estimate of the noise in turn, for as long as a better one could help."""
    count = compute.size(expected)
    for level in levels:
        tolerance = replace(plain, level=level)
        found = assess(got, expected, tolerance, in_full=True)
        yield tolerance, found
        if math.isinf(found.largest_error) and level.runs >= _RUNS_BEFORE_GIVING_UP // 2:
            return
        mostly_wrong = count >= FEWEST_FOR_WHOLE and found.wrong_count > count / 2
        far_off = found.whole_fault is Fault.SCALE and abs(found.seen) > 2 * found.limit
        if level.runs >= _RUNS_BEFORE_GIVING_UP and (mostly_wrong or far_off):
            return


class _Piece:
    """The sums over some rows."""

    def __init__(
        self,
        got: Array,
        expected: Array,
        tolerance: Tolerance,
        span: slice,
        count: int,
        typical: float | None,
    ) -> None:
        (error, gap), sizes = limits.errors(got, expected), limits.sizes_of(expected)
        noise = tolerance.level.at(span, sizes) if tolerance.level else None
        allowed = tolerance.allowed(sizes, span, count, noise)
        wrong = gap > allowed
        self.largest_error, self.largest_allowed = float(gap.max()), float(allowed.max())
        self.wrong_count = int(wrong.sum())
        if typical is not None:
            # An error that underflow or a step excuses says nothing of the rest.
            counts = (gap > tolerance.absolute) | (sizes > tolerance.absolute)
            if tolerance.level and tolerance.level.steps is not None:
                counts &= gap > 2 * tolerance.level.steps[span]
            self._add_up(error * counts, rows.finite(expected), sizes, noise, tolerance, typical)

    def _add_up(
        self,
        error: Array,
        expected: Array,
        sizes: Array,
        noise: Array,
        tolerance: Tolerance,
        typical: float,
    ) -> None:
        stored, precision, xp = tolerance.stored, tolerance.precision, compute.namespace(sizes)
        assert stored is not None
        assert precision is not None
        ulp = rounding.ulp(sizes, stored)
        if noise is None:
            noise = sizes * (_LEAST_NOISE_EPS * precision.eps)
        variance = noise * noise + ulp * ulp / 12
        self.truncation = np.zeros(6)
        if stored.is_narrow:
            # From the nearest number that the type has, which is the best that a kernel can give.
            error = (error + (expected - rounding.stored(expected, stored))) * (error != 0)
            steps, mantissas = error * xp.sign(expected) / ulp, sizes * stored.eps / ulp
            near = (abs(steps) < _RMS_CLIP) & (mantissas >= 1)
            steps, mantissas = steps * near, mantissas * near
            terms = near, steps, mantissas, steps * steps, mantissas * mantissas, steps * mantissas
            self.truncation = np.array([float(term.sum()) for term in terms])
        self.squares = float(rows.finite(abs(error) ** 2 / variance).clip(0, _RMS_CLIP**2).sum())
        self.moving = int(((sizes > 0) | (noise > 0)).sum())
        weights = rows.weights(expected, typical)
        sums = [
            rows.along(error, weights),
            rows.along(expected, weights),
            (variance * abs(weights) ** 2).sum(1),
        ]
        if sizes.shape[1] == 1:
            sums = [each.sum().reshape(1) for each in sums]
        self.row_sums = frameworks.to_host(xp.stack(sums))


def _judge_whole(
    found: Assessment, pieces: list[_Piece], tolerance: Tolerance, count: int, row_length: int
) -> None:
    level = tolerance.level
    row_sums = np.concatenate([piece.row_sums for piece in pieces], axis=1)
    if row_length > 1:
        spread = frameworks.to_host(level.row_slopes) if level else 0.0
        slopes, allowed = _slopes(row_sums, spread, row_length, tolerance)
        beyond = np.flatnonzero(np.abs(slopes) > allowed)
        if beyond.size:
            row = int(beyond[np.argmax(np.abs(slopes[beyond]) / allowed[beyond])])
            found.fault, found.seen, found.limit, found.row = (
                Fault.ROW_SCALE,
                slopes[row],
                allowed[row],
                row,
            )
            found.scaled_rows = beyond
    whole = row_sums.sum(axis=1, keepdims=True)
    [slope], [most] = _slopes(whole, level.slope if level else 0.0, count, tolerance)
    moving = max(1, sum(piece.moving for piece in pieces))
    rms = math.sqrt(sum(piece.squares for piece in pieces) / moving)
    rms_limit = _RMS_LIMIT + 3 / math.sqrt(min(moving, level.freedom if level else math.inf))
    if (lost := _truncation(np.sum([piece.truncation for piece in pieces], axis=0))) is not None:
        found.whole_fault, found.seen, found.limit = Fault.TRUNCATION, lost, 0.0
    elif abs(slope) > most:
        found.whole_fault, found.seen, found.limit = Fault.SCALE, slope, most
    elif rms > rms_limit and count >= FEWEST_FOR_WHOLE:
        found.whole_fault, found.seen, found.limit = Fault.NOISE, rms, rms_limit
    found.fault = found.whole_fault or found.fault


def _slopes(
    sums: Host, spread: Host | float, length: int, tolerance: Tolerance
) -> tuple[Host, Host]:
    """By how much each row is too large, and by how much it may be."""
    along, powers, variances = sums
    precision = tolerance.precision
    assert precision is not None
    # What a factor common to all may lose: in a narrow type, one rounding and a little.
    common = (2 if precision.is_declared else 0.625 if precision.is_narrow else 8) * precision.eps
    with np.errstate(all="ignore"):
        chance = np.nan_to_num(variances / powers / powers, nan=np.inf) * max(
            1, length / _MOST_INDEPENDENT
        )
        slopes = np.nan_to_num(along / powers, posinf=0, neginf=0)
        return slopes, common + limits.deviations_for(len(along)) * np.sqrt(
            chance + np.square(spread)
        )


def _truncation(sums: Host) -> float | None:
    """The ulps that the output has lost on average, if that is by cutting off.

    A wrong scale loses more ulps where the mantissa is larger; cutting off loses as many anywhere.
    """
    count = sums[0]
    if count < _FEWEST_FOR_TRUNCATION:
        return None
    steps, mantissas, steps_squared, mantissas_squared, product = sums[1:] / count
    variance = mantissas_squared - mantissas**2
    if not _TRUNCATION[0] < steps < _TRUNCATION[1] or variance < 1e-3:
        return None
    at_zero = steps - mantissas * (product - steps * mantissas) / variance
    doubt = math.sqrt((steps_squared - steps**2) * mantissas_squared / variance / count)
    return -float(steps) if at_zero < -max(0.25, 4 * doubt) else None
