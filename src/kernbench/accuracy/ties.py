"""Finding the elements of an answer that depend on how ties are broken."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from kernbench.accuracy.references.base import Reference
from kernbench.accuracy.tolerance import limits, rows
from kernbench.arrays import compute, dtypes, frameworks
from kernbench.arrays.compute import Array
from kernbench.arrays.dtypes import Host
from kernbench.tensors.slots import Slot

# Inputs move by this share of their size. No smooth function turns that into the share below.
_NUDGE, _JUMP = 1e-10, 1e-3
_NUDGES = 4
_MOST_ELEMENTS_EXPLAINED = 1 << 22
_NEARLY_ALL = 0.9


def jumps(reference: Reference, expected: Array, index: int) -> Host:
    """True where the reference's output jumps when equal inputs are nudged apart."""
    meant = frameworks.to_host(expected)
    return ~_is_among(meant, _nudged_answers(reference, meant, index), np.all) & np.isfinite(meant)


def picks_equal_keys(reference: Reference, meant: Host, got: Host) -> Host | bool:
    """Where the reference picks an input's largest or smallest: the rows that pick equal ones."""
    for keys, (picked, wanted) in _picked_keys(reference, got, meant):
        count, ranked, as_sets = wanted.shape[-1], np.sort(keys), np.sort([picked, wanted])
        if any(
            np.array_equal(as_sets[1], end) for end in (ranked[..., :count], ranked[..., -count:])
        ):
            is_sorted = any(np.array_equal(wanted, as_sets[1, ..., ::step]) for step in (1, -1))
            same: Host = picked == wanted if is_sorted else as_sets[0] == as_sets[1]
            return same.reshape(got.shape)
    return True


def explanation(reference: Reference, expected: Array, index: int, got: Array, wrong: Host) -> str:
    """A line for a refusal, if ties are its likely cause."""
    size = sum(compute.size(reference.values(slot)) for slot in reference.arguments.inputs)
    if size + wrong.size > _MOST_ELEMENTS_EXPLAINED:
        return ""
    if not np.isfinite(limits.errors(frameworks.to_host(got)[wrong], np.zeros(1))[1]).all():
        return ""
    fix = "if any of the answers is right, pass canonical= or check="
    if (slot := _repeated_indices(reference, wrong)) is not None:
        return (
            f"\n  every wrong element is at an index that {slot.label} has more than once, a tie "
            f"among writes; {fix}, or draw tensors.permutation; if they must add up, use atomics"
        )
    if _breaks_ties_otherwise(
        reference, frameworks.to_host(expected), index, frameworks.to_host(got), wrong
    ):
        return f"\n  ties are the likely cause: nudged inputs make the reference jump there; {fix}"
    return ""


def _breaks_ties_otherwise(
    reference: Reference, meant: Host, index: int, got: Host, wrong: Host
) -> bool:
    for _, (picked, wanted) in _picked_keys(reference, got, meant):
        return np.array_equal(picked, wanted)
    answers = _nudged_answers(reference, meant, index)
    if _is_among(meant, answers, np.all)[wrong].mean() > 1 - _NEARLY_ALL:
        return False
    is_reordered = got.ndim > 0 and np.array_equal(np.sort(compute.widened(got)), np.sort(meant))
    return is_reordered or bool(_is_among(got, answers, np.any)[wrong].mean() > 0.5)


def _picked_keys(reference: Reference, got: Host, meant: Host) -> Iterator[tuple[Host, Host]]:
    """Each input whose rows these could be indices into, and its values at both."""
    for slot in reference.arguments.inputs if got.dtype.kind in "iu" and got.ndim else ():
        both = np.stack([got, meant]).astype(np.int64)
        rows_fit = slot.shape[:-1] in (got.shape, got.shape[:-1]) and len(slot.shape) > 0
        if rows_fit and both.min() >= 0 and both.max() < slot.shape[-1]:
            keys = compute.widened(frameworks.to_host(reference.values(slot)))
            yield keys, np.take_along_axis(keys[None], both.reshape(2, *slot.shape[:-1], -1), -1)


def _is_among(values: Host, answers: list[Host], combine: Callable[..., Host]) -> Host:
    """Whether each value is near all of the answers, or near any."""
    wide = values.astype(complex)
    least = _JUMP * (np.abs(wide) + rows.typical(wide))
    near = [np.abs(answer - wide) <= least for answer in answers]
    return combine(np.reshape(near, (len(answers), *values.shape)), axis=0)


def _nudged_answers(reference: Reference, meant: Host, index: int) -> list[Host]:
    arguments, answers = reference.arguments, []
    integers = [slot for slot in arguments.inputs if slot.dtype.kind in "iu"]
    # Integers may be keys to sort by. If they are indices, the reference raises on floats.
    for nudged in filter(None, (arguments.floats, integers)):
        for turn in range(_NUDGES):
            parts = {slot: _nudged(reference, slot, turn) for slot in nudged}
            results = reference.on(parts).attempt(None)
            if results is None or tuple(results[index].shape) != meant.shape:
                break
            answers.append(frameworks.to_host(results[index]))
    return answers


def _nudged(reference: Reference, slot: Slot, turn: int) -> Array:
    """Turns come in opposite pairs, so that two equal values are met in both orders."""
    values = compute.widened(compute.computable(reference.values(slot)))
    place = reference.arguments.inputs.index(slot)
    shares = np.random.default_rng([turn // 2, place]).random(tuple(values.shape))
    # Whole numbers only go up, so that floor and integer division stay as they are.
    shares = (1 - shares if turn % 2 else shares) - dtypes.is_inexact(slot.dtype) / 2
    values = values if dtypes.is_inexact(slot.dtype) else compute.as_float64(values)
    sizes = abs(values) + (rows.typical(values) or 1)
    return compute.whole(values + sizes * compute.beside(shares * _NUDGE, values))


def _repeated_indices(reference: Reference, wrong: Host) -> Slot | None:
    for slot in reference.arguments.inputs:
        if slot.dtype.kind not in "iu" or not slot.size:
            continue
        values, counts = np.unique(frameworks.to_host(reference.values(slot)), return_counts=True)
        for places, length in zip(np.nonzero(np.atleast_1d(wrong)), wrong.shape, strict=False):
            fits = values[0] >= 0 and values[-1] < length
            # Where nearly every index repeats, any mistake would look like this one.
            share = np.count_nonzero(counts > 1) / length
            is_telling = share ** len(set(places.tolist())) < 0.05
            if fits and is_telling and np.isin(places, values[counts > 1]).all():
                return slot
    return None
