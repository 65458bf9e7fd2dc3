"""What could make a refused kernel right after all. Each piece of advice is tested first."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kernbench.accuracy import limits
from kernbench.accuracy.allowances import ties
from kernbench.accuracy.evidence import Evidence
from kernbench.accuracy.judgement import Judgement
from kernbench.accuracy.messages.mismatch import Mismatch
from kernbench.accuracy.tolerance import sums
from kernbench.arrays import compute, dtypes, frameworks
from kernbench.arrays import precision as precisions
from kernbench.arrays.dtypes import Host

_COARSER = {"float32": "float32", "tf32": "float16 or TF32", "bfloat16": "bfloat16"}
# No type that kernels compute in loses more than so many of its eps of the largest result.
_MOST_EPS = 16
# Errors below this share of a type's noise do not come from that type.
_LEAST_NOISE = 1 / 32
# A running sum's errors take one sign once its last place is this share of a term.
_ABSORBING = 1 / 16
_MOST_ELEMENTS_EXPLAINED = 1 << 22


def lower_precision(judgement: Judgement) -> str | None:
    """A `precision=` under which the output passes, with errors of about that size."""
    held, share = judgement.shaking.precision, judgement.found.largest_error / (judgement.peak or 1)
    names = {held.name: held.name} if held.is_narrow and not held.is_declared else _COARSER
    for name, words in names.items():
        coarser = precisions.intended(name)
        is_coarser = coarser.eps > held.eps or names is not _COARSER
        if is_coarser and (held.is_narrow or share < _MOST_EPS * coarser.eps):
            options = replace(judgement.options, precision=coarser, rtol=None, atol=None)
            trial = Judgement(
                judgement.evidence, judgement.index, judgement.got, judgement.dtype, options
            )
            if trial.conclude(most_runs=2).fault is None and not trial.is_vacuous():
                is_alike = held.is_narrow or share > _LEAST_NOISE * coarser.eps
                fix = f"only if the kernel is meant to round its steps so, pass precision={name!r}"
                cause = f"the errors have the size of {words} rounding"
                if names is not _COARSER:
                    cause = f"a bug, or keeping every step and sum in {words}, could err this much"
                return f"{cause}; {fix}" if is_alike else None
    return None


def of_the_reference(judgement: Judgement, share: float, *, leans: bool) -> list[str]:
    """What the reference's own steps could explain of an error that is this share of the result.

    An error `leans` if it follows a rule, such as one sign or a scale, which rounding seldom does.
    """
    shaker, shaking, lines = judgement.shaker, judgement.shaking, []
    if shaker is None:
        return []
    terms, eps = shaker.most_terms, shaking.precision.accumulator.eps
    # Equal terms round alike, tensor cores cut off, and a huge total absorbs what is added to it.
    may_lean = shaker.adds_equal_terms or shaking.on_gpu or terms * eps > _ABSORBING
    # Elements that share a sum, as those of a softmax do, all lean by its one error.
    may_lean |= compute.size(judgement.got) * terms > 2 * judgement.evidence.reference.size
    is_within = share <= sums.most_lost(terms, shaker.adds_equal_terms) * eps
    if terms > limits.ANY_ORDER_TERMS and is_within and (may_lean or not leans):
        lines.append(
            f"each element depends on about {terms:,.0f} terms, and beyond "
            f"{limits.ANY_ORDER_TERMS} accumulation order may be the cause; "
            "add them as a tree, or pass rtol="
        )
    if not (shaker.saw_every_step or leans) and share < _MOST_EPS * shaking.precision.eps:
        lines.append(
            "the rounding of the reference's steps is unknown, as it leaves the arrays that it is "
            "given (np.asarray, Python floats, compiled code); work on them directly"
            if judgement.evidence.reference.widens
            else "the reference does not run in float64, so the error may be its own; "
            "compare with one that does"
        )
    return lines


def passing_tolerance(found: Mismatch) -> str:
    amounts = {"atol": found.passing_atol, "rtol": found.passing_rtol}
    passing = (
        f"{k}={amount * 1.05:.2g}" for k, amount in amounts.items() if amount < 1 or k == "atol"
    )
    return f"would pass with {' or '.join(passing)}"


def on_ties(evidence: Evidence, index: int, found: Mismatch) -> str | None:
    """A line for a refusal, if ties are its likely cause."""
    reference, wrong = evidence.reference, found.wrong
    is_small = reference.size + wrong.size <= _MOST_ELEMENTS_EXPLAINED and not evidence.doubts
    if not (is_small and np.isfinite(compute.widened(found.seen)).all()):
        return None
    fix = "if any of the answers is right, pass canonical= or check="
    integers = [
        slot for slot in reference.arguments.inputs if slot.dtype.kind in "iu" and slot.size
    ]
    for slot in integers:
        if _is_at_repeats(frameworks.to_host(reference.values(slot)), wrong):
            return (
                f"every wrong element is at an index that {slot.label} has more than once, a tie "
                f"among writes; {fix}, or draw tensors.permutation; "
                "if they must add up, use atomics"
            )
    jumped, expected = np.zeros(wrong.shape, bool), evidence.expected[index]
    # Integers may be keys to sort by. If they are indices, the reference raises on floats.
    for slots in filter(None, (reference.arguments.floats, integers)):
        for turn in range(2):
            for answer in ties.answers(evidence, index, ties.at_random(reference, slots, turn)):
                jumped |= frameworks.to_host(ties.jumps(answer, expected) > 0)
    is_likely = jumped[wrong].mean() > 0.9 and _keeps_values(evidence, index, found)
    return (
        f"ties are the likely cause: nudged inputs make the reference jump there; {fix}"
        if is_likely
        else None
    )


def _keeps_values(evidence: Evidence, index: int, found: Mismatch) -> bool:
    """False if the wrong elements are indices that pick other keys than the expected ones do."""
    shape = found.wrong.shape
    for slot in (
        evidence.reference.arguments.inputs if not dtypes.is_inexact(found.seen.dtype) else ()
    ):
        both = np.stack([found.seen, found.meant]).astype(np.int64)
        if (
            slot.shape
            and slot.shape[:-1] in (shape, shape[:-1])
            and 0 <= both.min() <= both.max() < slot.shape[-1]
        ):
            keys = frameworks.to_host(evidence.reference.values(slot)).reshape(-1, slot.shape[-1])
            picked = keys[found.at // (found.wrong.size // len(keys)), both]
            return bool((picked[0] == picked[1]).all())
    return True


def _is_at_repeats(indices: Host, wrong: Host) -> bool:
    values, counts = np.unique(indices, return_counts=True)
    for places, length in zip(np.nonzero(np.atleast_1d(wrong)), wrong.shape, strict=False):
        # Where nearly every index repeats, any mistake would look like this one.
        is_telling = (np.count_nonzero(counts > 1) / length) ** len(set(places.tolist())) < 0.05
        if (
            0 <= values[0] <= values[-1] < length
            and is_telling
            and np.isin(places, values[counts > 1]).all()
        ):
            return True
    return False
