"""Holding an output against one tolerance: its worst element, and its errors taken together."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from kernbench.accuracy import limits
from kernbench.accuracy.tolerance import bounds, rounding, rows
from kernbench.accuracy.tolerance.bounds import Tolerance
from kernbench.arrays import compute, frameworks
from kernbench.arrays.compute import Array
from kernbench.arrays.dtypes import Host


class Fault(Enum):
    ELEMENTS = auto()
    TRUNCATION = auto()
    SCALE = auto()
    ROW_SCALE = auto()
    NOISE = auto()
    BEYOND_CAP = auto()
    UNJUDGED = auto()


@dataclass
class Assessment:
    tolerance: Tolerance
    largest_error: float = 0.0
    wrong_count: int = 0
    unjudged: Counter[str] = field(default_factory=Counter)
    resolution: float = math.inf
    """The smallest common gain that this tolerance refuses."""
    whole_fault: Fault | None = None
    """A fault of the errors taken together. It has the figure `seen`, beside its `limit`."""
    seen: float = 0.0
    limit: float = 0.0
    scaled_rows: tuple[int, ...] = ()
    """Those of `rows.grid` that are too large or too small as a whole, the worst first."""

    @property
    def fault(self) -> Fault | None:
        return Fault.ELEMENTS if self.wrong_count else self.whole_fault

    def blame(self, fault: Fault, seen: float, limit: float) -> None:
        self.whole_fault, self.seen, self.limit = fault, seen, limit


class Comparison:
    """Some rows of an output beside the expected ones. Excused errors are set to zero."""

    def __init__(self, got: Array, expected: Array, tolerance: Tolerance, span: slice) -> None:
        self.error, self.gap = bounds.errors(got[span], expected[span])
        self.sizes = rows.sizes(expected[span])
        self.allowed, self.noise = tolerance.allowed(self.sizes, span, compute.size(expected))
        self.wrong = self.gap > self.allowed
        self.unjudged: Counter[str] = Counter()
        for cause, margin in tolerance.margins.items():
            excused = self.wrong & (self.gap <= self.allowed + margin[span])
            if count := int(excused.sum()):
                self.unjudged[cause], self.wrong = count, self.wrong & ~excused
                self.error = self.error * ~excused
                self.gap = compute.namespace(excused).where(excused, 0.0, self.gap)


def assess(got: Array, expected: Array, tolerance: Tolerance) -> Assessment:
    """Both are in one framework. Without a noise, it stops at the first wrong element."""
    count, got, expected = compute.size(expected), rows.grid(got), rows.grid(expected)
    xp, precision, found = compute.namespace(expected), tolerance.precision, Assessment(tolerance)
    # In float32 and float64, plain rounding leaves no room for a mistake of the whole.
    as_whole = bool(precision and (precision.is_narrow or tolerance.noises))
    as_whole &= tolerance.judges_whole
    typical, failed = rows.typical(expected) if as_whole else 0.0, list[slice]()

    def look(span: slice) -> tuple[Assessment, _Sums | None]:
        if failed and not tolerance.noises:
            return Assessment(tolerance), None
        piece = Comparison(got, expected, tolerance, span)
        own = Assessment(tolerance, float(piece.gap.max()), int(piece.wrong.sum()), piece.unjudged)
        own.resolution = float(
            xp.where(piece.sizes > 0, piece.allowed / piece.sizes, math.inf).min()
        )
        failed.extend([span] * bool(own.wrong_count))
        has_sums = as_whole and (tolerance.noises or not failed)
        return own, _Sums(piece, expected[span], tolerance, span, typical) if has_sums else None

    pieces, sums = zip(*compute.in_pieces(look, expected), strict=True)
    for piece in pieces:
        found.largest_error = max(found.largest_error, piece.largest_error)
        found.resolution = min(found.resolution, piece.resolution)
        found.wrong_count += piece.wrong_count
        found.unjudged += piece.unjudged
    if all(sums):
        _judge_whole(found, sums, count, expected.shape[1])
    if not found.whole_fault and found.unjudged.total() > limits.UNJUDGED_SHARE * count:
        found.blame(Fault.UNJUDGED, found.unjudged.total() / count, limits.UNJUDGED_SHARE)
    return found


class _Sums:
    """What the tests of the whole need of some rows."""

    def __init__(
        self, piece: Comparison, expected: Array, tolerance: Tolerance, span: slice, typical: float
    ) -> None:
        stored, precision, sizes = tolerance.stored, tolerance.precision, piece.sizes
        assert stored is not None
        assert precision is not None
        xp, ulp = compute.namespace(sizes), rounding.ulp(sizes, stored)
        # An error that underflow explains says nothing of the rest, nor does one below a doubt.
        counts = xp.maximum(piece.gap, sizes) > tolerance.underflow(sizes)
        if tolerance.doubts is not None:
            counts &= xp.maximum(piece.gap, sizes * stored.eps) > tolerance.doubts[span]
        error, expected, noise = piece.error * counts, rows.finite(expected), piece.noise
        least = sizes * (limits.PLAIN_NOISE_EPS * precision.eps)
        noise = least if noise is None else xp.maximum(noise, least)
        variance = noise * noise + ulp * ulp / 12
        self.truncation = np.zeros(6)
        if stored.is_narrow:
            # From the nearest number that the type has, which is the best that a kernel can give.
            error = (error + (expected - rounding.stored(expected, stored))) * (error != 0)
            steps, mantissas = error * xp.sign(expected) / ulp, sizes * stored.eps / ulp
            near = (abs(steps) < limits.RMS_CLIP) & (mantissas >= 1)
            steps, mantissas = steps * near, mantissas * near
            terms = near, steps, mantissas, steps * steps, mantissas * mantissas, steps * mantissas
            self.truncation = np.array([float(term.sum()) for term in terms])
        squares = rows.finite(abs(error) ** 2 / variance).clip(0, limits.RMS_CLIP**2)
        self.squares, self.moving = float(squares.sum()), int(((sizes > 0) | (noise > 0)).sum())
        weights = rows.weights(expected, typical)
        along, powers = ((each * weights).real for each in (error, expected))
        terms = along, powers, variance * abs(weights) ** 2, along**2, along * powers, powers**2
        by_row = [term.sum(1) for term in terms]
        if sizes.shape[1] == 1:
            by_row = [each.sum().reshape(1) for each in by_row]
        self.by_row = frameworks.to_host(xp.stack(by_row))


def _judge_whole(found: Assessment, sums: tuple[_Sums, ...], count: int, row_length: int) -> None:
    noises, moving = found.tolerance.noises, max(1, sum(each.moving for each in sums))
    rms = math.sqrt(sum(each.squares for each in sums) / moving)
    shared = max((limits.DEVIATIONS * noise.wobbles[0] for noise in noises), default=0)
    rms_limit = limits.RMS + max(shared, limits.RMS_CHANCE / math.sqrt(moving))
    if rms > rms_limit:
        found.blame(Fault.NOISE, rms, rms_limit)
    by_row = np.concatenate([each.by_row for each in sums], axis=1)
    if row_length > 1:
        spreads = [noise.row_slopes * noise.gain for noise in noises]
        slopes, allowed = _slopes(found, by_row, spreads, row_length)
        if (beyond := np.flatnonzero(_is_scaled(slopes, allowed))).size:
            worst = beyond[np.argsort(-np.abs(slopes[beyond]) / allowed[beyond])]
            found.blame(Fault.ROW_SCALE, slopes[worst[0]], allowed[worst[0]])
            found.scaled_rows = tuple(map(int, worst))
    spreads = [noise.slope * noise.gain for noise in noises]
    [slope], [most] = _slopes(found, by_row.sum(axis=1, keepdims=True), spreads, count)
    found.resolution = min(found.resolution, float(most + abs(slope)))
    if _is_scaled(slope, most):
        found.blame(Fault.SCALE, slope, most)
    precision = found.tolerance.precision
    lost = _truncation(np.sum([each.truncation for each in sums], axis=0))
    # A shared factor that has been rounded down looks the same.
    if lost and precision and limits.DEVIATIONS * max(spreads, default=0) < precision.eps / 2:
        found.blame(Fault.TRUNCATION, lost, limits.TRUNCATION)


def _is_scaled(slopes: Host, allowed: Host) -> Host:
    """Where noise alone could double the values, their slope says nothing of a factor."""
    return allowed < np.minimum(1, np.abs(slopes))


def _slopes(
    found: Assessment, sums: Host, spreads: list[Host | float], length: int
) -> tuple[Host, Host]:
    """By how much each row is too large, and by how much it may be."""
    along, powers, variances, squares, products, fourths = sums
    precision, noises = found.tolerance.precision, found.tolerance.noises
    assert precision is not None
    common, dependence = limits.SCALE_EPS, max(1, length / limits.MOST_INDEPENDENT)
    if precision.is_narrow:
        common = limits.SCALE_EPS_DECLARED if precision.is_declared else limits.SCALE_EPS_HALF
        dependence = 1
    slopes = np.nan_to_num(along / powers, posinf=0, neginf=0)
    chance = np.nan_to_num(variances / powers / powers, nan=np.inf)
    shared = np.square(np.max(np.broadcast_arrays(0.0, *spreads), axis=0))
    # Independent errors scatter around any slope that they make. The kernel's show how far.
    scatter = abs(squares - 2 * slopes * products + slopes**2 * fourths) / powers / powers
    if len(along) == 1 and length >= limits.FEWEST_FOR_RMS and all(n.gain == 1 for n in noises):
        own = np.square(spreads[0]) if spreads else 0.0
        shared = np.where(shared > limits.SHARED**2 * chance, shared, own)
        chance = np.fmin(chance, scatter)
    if len(along) == 1 and found.wrong_count:
        # A few wrong elements, which may yet prove to lie at a step, make no common factor.
        chance = np.fmax(chance, scatter)
    spread = np.sqrt(chance * dependence + shared)
    return slopes, common * precision.eps + limits.deviations(len(along)) * spread


def _truncation(sums: Host) -> float | None:
    """The last places that the output has lost on average, if that is by cutting off.

    A wrong scale loses more of them where the mantissa is larger, and cutting off does not.
    """
    count = sums[0]
    if count < limits.FEWEST_FOR_RMS:
        return None
    steps, mantissas, steps_squared, mantissas_squared, product = sums[1:] / count
    variance = mantissas_squared - mantissas**2
    if not limits.TRUNCATION < -steps < 1 - limits.TRUNCATION or variance < 1e-3:
        return None
    at_zero = steps - mantissas * (product - steps * mantissas) / variance
    doubt = math.sqrt((steps_squared - steps**2) * mantissas_squared / variance / count)
    return -float(steps) if -at_zero > max(limits.TRUNCATION, limits.DEVIATIONS * doubt) else None
