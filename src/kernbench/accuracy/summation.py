"""The error that comes from adding the same terms in another order.

Moving the inputs cannot show it, and the reference adds in only one order. So the number of terms
behind an output is measured, and the allowance follows from how rounding errors accumulate.
"""

from __future__ import annotations

import math

import numpy as np

from kernbench.accuracy.compare import distance
from kernbench.accuracy.reference import Reference, widened
from kernbench.arrays import chunks
from kernbench.arrays.dtypes import Host
from kernbench.arrays.precision import Precision
from kernbench.tensors.slots import Slot

ANY_ORDER_TERMS = 4096
"""Beyond this, a running float32 sum can err as much as one with a term missing."""

_PROBED_INPUTS = 3
_PROBES = 2
_ELEMENTS_CHANGED = (1, 1, 2, 2, 4, 8, 16, 64, 256)
_FEW_VALUES = 64


def count_terms(reference: Reference, expected: list[Host]) -> list[float]:
    """How many elements of one input each element of an output depends on, on average."""
    terms = [1.0] * len(expected)
    rng = np.random.default_rng(0)
    for slot in sorted(reference.floats, key=lambda slot: -slot.size)[:_PROBED_INPUTS]:
        size = reference.values(slot).size
        hits = 0
        # Where most terms are masked or zero, changing one element may change nothing.
        for count in (n for n in _ELEMENTS_CHANGED if n < size):
            results = _with_elements_changed(
                reference, expected, slot, rng.integers(0, size, count)
            )
            reached = list(map(_count_changed, results or (), expected))
            for index, outputs in enumerate(reached):
                share = outputs * min(1, 2 / count)
                terms[index] = max(terms[index], share * size / max(1, expected[index].size))
            hits += any(reached)
            if hits == _PROBES:
                break
    return terms


def add_allowance(
    reference: Reference,
    expected: list[Host],
    terms: list[float],
    moved: list[Host],
    precision: Precision,
    amounts: list[Host],
) -> bool:
    """Add the allowance to `amounts`. True if some output is a sum."""
    if max(terms) < 3:
        return False
    magnitudes = reference.varied(lambda _, values: _absolute(values), expected)
    repetitive = all(
        np.unique(reference.sample(slot)).size <= _FEW_VALUES for slot in reference.floats
    )
    eps = precision.accumulator_eps
    for index, (wanted, count) in enumerate(zip(expected, terms, strict=True)):
        if count < 3 or wanted.dtype.kind not in "fc":
            continue
        n = min(count, ANY_ORDER_TERMS)
        # Five standard deviations of a running sum's error, but always less than one term.
        of_result = min(0.7 * eps * math.sqrt(n), 1 / (4 * count))
        # Equal terms round the same way each time, so their errors add up in full.
        growth = max(n / 4, 0.45 * math.sqrt(n)) if repetitive else 0.45 * math.sqrt(n)
        of_magnitudes = min(eps * growth * (n / count) ** 2, 1 / (2 * count))
        spread = moved[index]
        spread /= precision.eps
        total = magnitudes[index] if magnitudes else None
        if total is not None and not _is_plain_sum(wanted, total, spread, count):
            total = None
        for span in chunks.spans(wanted.size):
            allowed = of_result * np.maximum(np.abs(chunks.take(wanted, span)), spread[span] / 2)
            if total is not None:
                allowed += of_magnitudes * np.abs(chunks.take(total, span))
            amounts[index][span] += np.where(np.isfinite(allowed), allowed, 0)
    return True


def _is_plain_sum(wanted: Host, total: Host, spread: Host, count: float) -> bool:
    """Whether the result for absolute inputs is the sum of the terms' magnitudes.

    It is for sums and products of matrices. Behind several layers it is far larger.
    """
    total, wanted, spread = (np.abs(chunks.sample(a)) for a in (total, wanted, spread))
    bounds = np.mean(total >= wanted * (1 - 1e-9)) > 0.99
    return bool(bounds and total.sum() <= 4 * math.sqrt(count) * spread.sum(dtype=np.float64))


def _with_elements_changed(
    reference: Reference, expected: list[Host], probed: Slot, positions: Host
) -> list[Host] | None:
    def change(slot: Slot, values: Host) -> Host:
        wide = widened(values)
        if slot is probed:
            flat = wide.reshape(-1)
            flat[positions] = np.where(flat[positions] == 0, 0.01, 1.01 * flat[positions])
        return wide

    return reference.varied(change, expected)


def _count_changed(result: Host, wanted: Host) -> int:
    gaps = (
        distance(chunks.take(result, span), chunks.take(wanted, span))
        for span in chunks.spans(wanted.size)
    )
    return sum(int(np.count_nonzero(gap)) for gap in gaps)


def _absolute(values: Host) -> Host:
    wide = widened(values)
    wide[...] = np.abs(wide)
    return wide
