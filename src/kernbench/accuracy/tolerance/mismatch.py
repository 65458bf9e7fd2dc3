"""The details of a result with wrong elements. Only these are copied to the host."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from kernbench.accuracy.tolerance import limits, rows
from kernbench.accuracy.tolerance.limits import Tolerance
from kernbench.arrays import compute, frameworks
from kernbench.arrays.compute import Array
from kernbench.arrays.dtypes import Host

_EXAMINED = 4096


@dataclass(frozen=True)
class Mismatch:
    wrong: Host
    """True for each element that is out of tolerance, in the output's shape."""
    worst: tuple[int, ...]
    got: Any
    expected: Any
    allowed: float
    seen: Host
    """Some of the wrong values, beside the reference's in `meant`."""
    meant: Host
    mirrored: Host | None
    """The reference's values across the diagonal from those, if the output is square."""
    passing_atol: float
    passing_rtol: float


def wrong_elements(got: Array, expected: Array, tolerance: Tolerance) -> Host:
    count, shape, got, expected = (
        compute.size(got),
        tuple(got.shape),
        rows.grid(got),
        rows.grid(expected),
    )

    wrong = np.zeros(count, bool)

    def find(span: slice) -> None:
        allowed = tolerance.allowed(limits.sizes_of(expected[span]), span, count)
        beyond = (limits.errors(got[span], expected[span])[1] > allowed).reshape(-1)
        # Mostly few, so their places are less to copy than the whole.
        places = frameworks.to_host(compute.namespace(beyond).where(beyond)[0])
        wrong[span.start * got.shape[1] + places] = True

    compute.in_pieces(find, expected)
    return wrong.reshape(shape)


def describe(got: Array, expected: Array, tolerance: Tolerance, wrong: Host) -> Mismatch:
    shape, got, expected = wrong.shape, rows.grid(got), rows.grid(expected)
    marked = rows.grid(wrong)

    def worst_in(span: slice) -> tuple[float, float, int, float, float, float]:
        gap, sizes = limits.errors(got[span], expected[span])[1], limits.sizes_of(expected[span])
        xp, allowed = compute.namespace(gap), tolerance.allowed(sizes, span, wrong.size)
        ratio = xp.where(compute.beside(marked[span], gap), xp.nan_to_num(gap / allowed), -1.0)
        # Exact comparisons make every ratio infinite, so the error itself breaks ties.
        at = int(xp.where(ratio == ratio.max(), gap, -1.0).argmax())
        found = (float(each.reshape(-1)[at]) for each in (ratio, gap, allowed))
        relative = float(xp.where(gap > 0, gap / sizes, 0.0).max())
        return (
            next(found),
            next(found),
            -(span.start * marked.shape[1] + at),
            next(found),
            float(gap.max()),
            relative,
        )

    pieces = compute.in_pieces(worst_in, expected)
    _, _, before, allowed, _, _ = max(pieces)
    at = _some_true(wrong.reshape(-1))
    is_square = len(shape) == 2 and shape[0] == shape[1]
    return Mismatch(
        wrong,
        tuple(map(int, np.unravel_index(-before, shape))),
        _pick(got, np.array([-before]))[0],
        _pick(expected, np.array([-before]))[0],
        allowed,
        _pick(got, at),
        _pick(expected, at),
        _pick(expected, at % shape[0] * shape[0] + at // shape[0]) if is_square else None,
        max(piece[4] for piece in pieces),
        max(piece[5] for piece in pieces),
    )


def _pick(array: Array, at: Host) -> Host:
    return frameworks.to_host(compute.take(array.reshape(-1), 0, at))


def _some_true(mask: Host) -> Host:
    found: list[Host] = []
    for span in compute.spans(mask):
        found.append(span.start + np.flatnonzero(mask[span]))
        if sum(map(len, found)) >= _EXAMINED:
            break
    return np.concatenate(found)[:_EXAMINED]
