"""The details of a result with wrong elements. Only these are copied to the host."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kernbench.accuracy.tolerance import rows
from kernbench.accuracy.tolerance.assessment import Comparison
from kernbench.accuracy.tolerance.bounds import Tolerance
from kernbench.arrays import compute, frameworks
from kernbench.arrays.compute import Array
from kernbench.arrays.dtypes import Host

_EXAMINED = 4096


@dataclass(frozen=True)
class Mismatch:
    wrong: Host
    """True for each element that is out of tolerance, in the output's shape."""
    at: Host
    """The flat indices of some of them, with the worst first."""
    seen: Host
    """The kernel's values there, beside the reference's in `meant`."""
    meant: Host
    allowed: float
    """The error that the worst may have."""
    passing_atol: float
    passing_rtol: float


def describe(got: Array, expected: Array, tolerance: Tolerance) -> Mismatch:
    wrong = np.zeros(tuple(got.shape), bool)
    got, expected, marked = rows.grid(got), rows.grid(expected), rows.grid(wrong)

    def look(span: slice) -> tuple[float, ...]:
        piece = Comparison(got, expected, tolerance, span)
        xp, gap = compute.namespace(piece.gap), piece.gap
        marked[span] = frameworks.to_host(piece.wrong)
        ratio = xp.where(piece.wrong, xp.nan_to_num(gap / piece.allowed), -1.0)
        # Exact comparisons make every ratio infinite, so the error itself breaks ties.
        at = int(xp.where(ratio == ratio.max(), gap, -1.0).argmax())
        worst = [float(each.reshape(-1)[at]) for each in (ratio, gap, piece.allowed)]
        relative = float(xp.where(gap > 0, gap / piece.sizes, 0.0).max())
        return *worst, -(span.start * marked.shape[1] + at), float(gap.max()), relative

    pieces = compute.in_pieces(look, expected)
    _, _, allowed, before, _, _ = max(pieces)
    at = np.flatnonzero(wrong)
    at = np.append(int(-before), at[at != -before][:: -(-len(at) // _EXAMINED)])
    passing = (max(piece[which] for piece in pieces) for which in (4, 5))
    return Mismatch(wrong, at, pick(got, at), pick(expected, at), allowed, *passing)


def pick(array: Array, at: Host) -> Host:
    """The values at those flat indices."""
    return frameworks.to_host(compute.take(compute.computable(array).reshape(-1), 0, at))
