"""Wording a wrong result so that the bug can be found."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernbench.accuracy import limits
from kernbench.accuracy.allowances import integers
from kernbench.accuracy.evidence import Evidence
from kernbench.accuracy.judgement import Judgement
from kernbench.accuracy.messages import advice, mismatch, patterns
from kernbench.accuracy.messages.mismatch import Mismatch
from kernbench.accuracy.tolerance import rows
from kernbench.accuracy.tolerance.assessment import Assessment, Fault
from kernbench.accuracy.tolerance.bounds import Tolerance
from kernbench.accuracy.verdict import Shape, Unjudgeable, Wrong
from kernbench.arrays import dtypes


@dataclass(frozen=True)
class Place:
    """Which elements of which output are being judged."""

    label: str
    output: int
    within: str = ""
    """Words to follow the label, if these are not the whole output."""
    index: Callable[[Shape], Shape] = tuple
    """Gives an element's index in the whole output."""

    @property
    def words(self) -> str:
        return self.label + self.within


def of_floats(judgement: Judgement, place: Place) -> Wrong:
    found, evidence = judgement.found, judgement.evidence
    if found.fault is Fault.UNJUDGED:
        return _unjudged(found.unjudged, math.prod(judgement.got.shape), place)
    if judgement.is_drowned:
        return Unjudgeable(f"the rounding of the largest values of {place.words} drowns the others")
    if found.fault is Fault.ELEMENTS:
        wrong = mismatch.describe(judgement.got, judgement.expected, found.tolerance)
        lines, fields = _elements(wrong, evidence, judgement.index, place)
        lines += _advice_on_elements(judgement, wrong)
    else:
        lines, fields = _as_a_whole(found, tuple(judgement.got.shape), place), {}
        if found.fault in (Fault.SCALE, Fault.ROW_SCALE):
            lines += advice.of_the_reference(judgement, abs(found.seen), leans=True)
        elif found.fault is not Fault.TRUNCATION:
            lines += filter(None, [advice.lower_precision(judgement)])
    if dtypes.is_inexact(judgement.dtype) and math.isfinite(found.largest_error):
        own = judgement.own
        rms, worst = judgement.ratios()
        basis = "the reference does in its own dtypes" if own.is_known else "one rounding does"
        if math.isfinite(rms):
            lines.append(
                f"it errs {_times(rms)} times as much as {basis}, "
                f"and {_times(worst)} times at the worst element"
            )
    elif dtypes.is_inexact(judgement.dtype) and judgement.own.is_known:
        lines.append(
            "it errs without bound, where the reference in its own dtypes errs by "
            f"{judgement.own.share:.1g} of the result"
        )
    lines += [f"the reference, {kind}, {cause}" for kind, cause in evidence.runs.failures.items()]
    return Wrong("\n  ".join(lines), output=place.output, **fields)


def require_right_integers(found: integers.IntegerJudgement, place: Place) -> None:
    got, evidence = found.got, found.evidence
    if found.wrong.any():
        wrong = mismatch.describe(got, found.expected, Tolerance().excusing("", ~found.wrong))
        lines, fields = _elements(wrong, evidence, found.index, place)
        lines += filter(None, [advice.on_ties(evidence, found.index, wrong)])
        lines += [
            f"the reference, {kind}, {cause}" for kind, cause in evidence.runs.failures.items()
        ]
        raise Wrong("\n  ".join(lines), output=place.output, **fields)
    if count := int(found.repeated.sum()):
        at = tuple(map(int, np.argwhere(found.repeated)[0]))
        raise Wrong(
            f"{count:,} of {got.size:,} elements of {place.words} are wrong: they repeat another "
            f"in their row, which the reference never does\n  first at {list(place.index(at))}: "
            f"{got[at]} twice; tied values may come in any order, but each needs its own index",
            output=place.output,
            wrong_count=count,
        )
    if found.unjudged.total() > limits.UNJUDGED_SHARE * got.size:
        raise _unjudged(found.unjudged, got.size, place)


def vacuous(label: str, peak: float, explicit: bool) -> str:
    fix = "lower rtol= and atol=, or drop them" if explicit else "use better-scaled inputs"
    return (
        f"this check cannot fail: all zeros would pass for {label}, "
        f"although the reference reaches {peak:.3g}; {fix}"
    )


def _unjudged(counts: Counter[str], size: int, place: Place) -> Unjudgeable:
    causes = ", ".join(f"{count:,} {cause}" for cause, count in counts.items())
    return Unjudgeable(
        f"too many of the {size:,} elements of {place.words} could not be judged: {causes}; use "
        "inputs that keep clear of those, or a reference that is stable in these dtypes"
    )


def _elements(
    found: Mismatch, evidence: Evidence, index: int, place: Place
) -> tuple[list[str], dict[str, object]]:
    count, got, expected = int(found.wrong.sum()), found.seen[0], found.meant[0]
    worst = place.index(tuple(map(int, np.unravel_index(found.at[0], found.wrong.shape))))
    lines = [
        f"{count:,} of {found.wrong.size:,} elements of {place.words} are wrong",
        f"worst{f' at {list(worst)}' if worst else ''}: got {_number(got)}, "
        f"expected {_number(expected)} (allowed error {found.allowed:.2g})",
    ]
    in_values = patterns.in_values(found, evidence, index)
    if not in_values and dtypes.is_inexact(got.dtype):
        in_values = patterns.lean(found)
    if seen := [each for each in (patterns.in_positions(found.wrong), in_values) if each]:
        lines.append("pattern: " + "; ".join(seen))
    return lines, {
        "wrong_count": count,
        "worst_index": worst,
        "got": got.item(),
        "expected": expected.item(),
    }


def _advice_on_elements(judgement: Judgement, found: Mismatch) -> list[str]:
    """A tolerance is suggested only where rounding is a cause that fits."""
    evidence, index, lines = judgement.evidence, judgement.index, []
    is_rounded = dtypes.is_inexact(judgement.dtype) and math.isfinite(found.passing_atol)
    if is_rounded and not patterns.keeps_to_a_place(found.wrong):
        share, leans = found.passing_atol / (judgement.peak or 1), patterns.is_one_sided(found)
        leans |= bool(patterns.in_values(found, evidence, index) or patterns.lean(found))
        leans |= judgement.found.whole_fault is Fault.SCALE
        lines = advice.of_the_reference(judgement, share, leans=leans)
        lines += [] if leans else filter(None, [advice.lower_precision(judgement)])
    if lines:
        return [advice.passing_tolerance(found), *lines]
    return list(filter(None, [advice.on_ties(evidence, index, found)]))


def _as_a_whole(found: Assessment, shape: Shape, place: Place) -> list[str]:
    start = f"the elements of {place.words} are wrong as a whole"
    if found.fault is Fault.TRUNCATION:
        return [
            f"{start}: they lie {found.seen:.2f} of a last place too near zero, on average",
            "the store seems to cut bits off; round to nearest instead",
        ]
    if found.fault in (Fault.NOISE, Fault.BEYOND_CAP):
        basis = "those of rounding" if found.fault is Fault.NOISE else "the reference's own"
        return [
            f"{start}: their errors are {_times(found.seen)} times {basis}, "
            f"and {found.limit:.1f} times are allowed",
            "look for a wrong constant, or for a step that is kept in a narrow type",
        ]
    if found.fault is Fault.ROW_SCALE:
        at = np.unravel_index(found.scaled_rows[0] * rows.length(shape), shape)
        first = list(place.index(tuple(map(int, at))))
        start += f" in {len(found.scaled_rows):,} row(s), such as the one from {first}"
    return [
        f"{start}: too {'large' if found.seen > 0 else 'small'} by 1 part in "
        f"{1 / abs(found.seen):,.0f}, where rounding explains 1 in {1 / found.limit:,.0f}",
        "look for a wrong divisor, scale or epsilon",
    ]


def _times(ratio: float) -> str:
    return f"{ratio:,.1f}" if ratio < 1e6 else f"{ratio:.1e}"


def _number(value: Any) -> str:
    if not dtypes.is_inexact(value.dtype):
        return str(value)
    return f"{complex(value):.9g}" if value.dtype.kind == "c" else f"{float(value):.9g}"
