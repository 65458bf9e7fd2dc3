"""Wording a wrong result so that the bug can be found."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernbench.accuracy import patterns
from kernbench.accuracy.tolerance import rows, sums
from kernbench.accuracy.tolerance.assessment import Assessment, Fault
from kernbench.accuracy.tolerance.mismatch import Mismatch
from kernbench.accuracy.tolerance.noise import Noise
from kernbench.accuracy.tolerance.sums import ANY_ORDER_TERMS
from kernbench.arrays import dtypes, frameworks, precision
from kernbench.arrays.dtypes import DType, Host

# An unseen reference's own rounding is seldom more than this many eps of its largest result.
_UNSEEN_EPS = 16


@dataclass(frozen=True)
class Place:
    """The slices of each output that are being judged."""

    axes: tuple[int, ...] = ()
    span: slice | None = None

    def words(self, output: int) -> str:
        if self.span is None:
            return ""
        return f" in [{':, ' * self.axes[output]}{self.span.start}:{self.span.stop}]"

    def index(self, output: int, within: tuple[int, ...]) -> tuple[int, ...]:
        if self.span is None:
            return within
        return tuple(
            at + self.span.start * (axis == self.axes[output]) for axis, at in enumerate(within)
        )


WHOLE = Place()


def wrong_elements(
    label: str, found: Mismatch, dtype: DType, peak: float, noise: Noise | None
) -> str:
    where = f" at {list(found.worst)}" if found.worst else ""
    lines = [
        f"{int(found.wrong.sum()):,} of {found.wrong.size:,} elements of {label} are wrong",
        f"worst{where}: got {number(found.got)}, expected {number(found.expected)}"
        f" (allowed error {found.allowed:.2g})",
    ]
    seen = [patterns.in_positions(found.wrong), patterns.in_values(found, dtype, peak)]
    if any(seen):
        lines.append("pattern: " + "; ".join(filter(None, seen)))
    if dtypes.is_inexact(dtype) and math.isfinite(found.passing_atol):
        lines += _advice(found, dtype, peak, noise)
    return "\n  ".join(lines)


def as_a_whole(
    label: str, found: Assessment, shape: tuple[int, ...], dtype: DType, noise: Noise | None
) -> str:
    start = f"the elements of {label} are wrong as a whole"
    if found.fault is Fault.TRUNCATION:
        return (
            f"{start}: they lie {found.seen:.2f} of a last place too near zero, on average\n  "
            f"the store to {dtype} seems to cut bits off; round to nearest instead"
        )
    if found.fault is Fault.NOISE:
        meant = f"; if sums are meant to be in {dtype}, pass precision={dtype.name!r}"
        return (
            f"{start}: their errors are {found.seen:.1f} times those of rounding, and "
            f"{found.limit:.1f} times are allowed\n  look for a wrong constant, or for partial "
            f"results kept in a narrow type{meant if precision.of(dtype).is_narrow else ''}"
        )
    if found.fault is Fault.ROW_SCALE:
        at = np.unravel_index(found.row * rows.length(shape), shape)
        start += f" in {found.scaled_rows.size:,} row(s), such as the one from {list(map(int, at))}"
    lines = [
        f"{start}: too {'large' if found.seen > 0 else 'small'} by 1 part in "
        f"{1 / abs(found.seen):,.0f}, where rounding explains 1 in {1 / found.limit:,.0f}",
        "look for a wrong divisor, scale or epsilon",
        *_long_sum_advice(abs(found.seen), dtype, noise),
    ]
    return "\n  ".join(lines)


def repeated(label: str, got: Host, marked: Host) -> str:
    at = tuple(map(int, np.argwhere(marked)[0]))
    return (
        f"{int(marked.sum()):,} of {got.size:,} elements of {label} are wrong: they repeat another "
        f"in their row, which the reference never does\n  first at {list(at)}: {got[at]} twice; "
        "tied values may come in any order, but each needs its own index"
    )


def vacuous(label: str, peak: float, explicit: bool) -> str:
    fix = "lower rtol= and atol=, or drop them" if explicit else "use better-scaled inputs"
    return (
        f"this check cannot fail: all zeros would pass for {label}, "
        f"although the reference reaches {peak:.3g}; {fix}"
    )


def tf32_default(outputs: list[Any]) -> str:
    """For a refusal whose errors have the size of TF32's."""
    owners = ((frameworks.of(output), output) for output in outputs)
    if not any(f and f.name == "jax" and f.location(o) != "cpu" for f, o in owners):
        return ""
    return (
        "\n  on a GPU, JAX multiplies float32 in TF32 unless told otherwise; pass "
        "precision='tf32', or run under jax.default_matmul_precision('highest')"
    )


def number(value: Any) -> str:
    if not dtypes.is_inexact(value.dtype):
        return str(value)
    return f"{complex(value):.9g}" if value.dtype.kind == "c" else f"{float(value):.9g}"


def _advice(found: Mismatch, dtype: DType, peak: float, noise: Noise | None) -> list[str]:
    """Only where rounding could be the cause: a tolerance must never hide a mistake."""
    own, share, lines = precision.of(dtype), found.passing_atol / (peak or 1), []
    if not patterns.keeps_to_a_place(found.wrong):
        lines += _long_sum_advice(share, dtype, noise)
    if noise and not noise.saw_every_step and share < _UNSEEN_EPS * own.accumulator.eps:
        lines.append(
            "the reference's own rounding error is unknown, as it leaves the arrays that it is "
            "given (np.asarray, Python floats, another framework); use NumPy on them directly"
        )
    if lines or patterns.could_be_rounding(found, peak):
        amounts = {"atol": found.passing_atol, "rtol": found.passing_rtol}
        passing = [
            f"{name}={amount * 1.05:.2g}"
            for name, amount in amounts.items()
            if amount < 1 or name == "atol"
        ]
        lines.insert(0, f"would pass with {' or '.join(passing)}")
    return lines


def _long_sum_advice(share: float, dtype: DType, noise: Noise | None) -> list[str]:
    """Where a running sum could have lost this share of the result."""
    if not noise or noise.most_terms <= ANY_ORDER_TERMS:
        return []
    terms, eps = noise.most_terms, precision.of(dtype).accumulator.eps
    if share > sums.most_lost(terms, noise.adds_equal_terms) * eps:
        return []
    return [
        f"each element depends on about {terms:,.0f} terms, and beyond {ANY_ORDER_TERMS} "
        "accumulation order may be the cause; add them as a tree, or pass rtol="
    ]
