"""A short cut for large elementwise kernels: slack is worked out only where it is needed.

The reference is run on the doubtful elements alone. That it gives their expected values there is
the evidence that it is elementwise.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kernbench.accuracy.compare import Comparison, Tolerance, distance
from kernbench.accuracy.reference import Reference, widened
from kernbench.accuracy.slack import Slack
from kernbench.arrays import chunks
from kernbench.arrays.dtypes import Host
from kernbench.arrays.precision import Precision

_SMALLEST = 1 << 20
_BATCH = 1 << 17
# Elements from all over join each batch, so that it has the magnitudes of the whole output.
_COMPANIONS = 1 << 12


def errors_if_right(
    reference: Reference,
    expected: list[Host],
    index: int,
    got: Host,
    plain: Tolerance,
    precision: Precision,
) -> tuple[float, float] | None:
    """The largest and the total error; None where the short cut does not clear the result."""
    shapes = {output.shape for output in expected}
    shapes |= {slot.shape for slot in reference.arguments.inputs if slot.size > 1}
    if got.size < _SMALLEST or shapes != {got.shape}:
        return None
    whole = {slot: reference.values(slot) for slot in reference.arguments.inputs}
    companions = np.random.default_rng(0).integers(0, got.size, _COMPANIONS)
    errors = None
    for doubtful, errors_so_far in _doubtful(got, expected[index], plain):
        at = np.concatenate([doubtful, companions])
        part = reference.on({s: chunks.pick(v, at) if v.size > 1 else v for s, v in whole.items()})
        wanted = [chunks.pick(output, at) for output in expected]
        if not _clears(part, wanted, index, chunks.pick(got, at), plain, precision):
            return None
        errors = errors_so_far
    return errors


def _doubtful(
    got: Host, expected: Host, plain: Tolerance
) -> Iterator[tuple[Host, tuple[float, float]]]:
    """Batches of the positions that miss the plain tolerance, and the errors so far."""
    found: list[Host] = []
    count, largest, total = 0, 0.0, 0.0
    for span in chunks.spans(got.size):
        wanted = chunks.take(expected, span)
        error = distance(chunks.take(got, span), wanted)
        found.append(span.start + np.flatnonzero(error > plain.at(wanted, span)))
        count, largest = count + found[-1].size, max(largest, float(error.max()))
        total += float(error.sum())
        if count >= _BATCH or span.stop == got.size:
            yield np.concatenate(found), (largest, total)
            found, count = [], 0


def _clears(
    part: Reference,
    wanted: list[Host],
    index: int,
    got: Host,
    plain: Tolerance,
    precision: Precision,
) -> bool:
    again = part.varied(lambda _, values: widened(values), wanted)
    if again is None or not Comparison(again[index], wanted[index]).passes(Tolerance(1e-12)):
        return False
    slack, comparison = Slack(part, wanted, precision), Comparison(got, wanted[index])
    tolerance = replace(plain, slack=slack.amounts[index])
    while slack.raise_once():
        if comparison.passes(tolerance):
            return not Comparison(np.zeros_like(wanted[index]), wanted[index]).passes(tolerance)
    return False
