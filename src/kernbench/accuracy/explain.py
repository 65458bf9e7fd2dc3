"""Wording a wrong result so that the bug can be found."""

from __future__ import annotations

import math
from typing import Any

from kernbench.accuracy import patterns
from kernbench.accuracy.compare import Mismatch
from kernbench.accuracy.summation import ANY_ORDER_TERMS
from kernbench.arrays import dtypes
from kernbench.arrays.dtypes import DType, Host


def mismatch(label: str, got: Host, expected: Host, found: Mismatch, dtype: DType) -> str:
    count, index = int(found.wrong.sum()), found.worst
    where = f" at {list(index)}" if index else ""
    lines = [
        f"{count:,} of {got.size:,} elements of {label} are wrong",
        f"worst{where}: got {number(got[index])}, expected {number(expected[index])}"
        f" (allowed error {found.allowed_at_worst:.2g})",
    ]
    seen = [patterns.in_positions(found.wrong), patterns.in_values(got, expected, found, dtype)]
    if any(seen):
        lines.append("pattern: " + "; ".join(filter(None, seen)))
    lines.append(_passing_tolerance(found))
    return "\n  ".join(lines)


def excuses(error_in_eps: float, terms: float, knows_own_error: bool) -> str:
    """Why an honest kernel might have been refused, where the error is small enough for that."""
    lines = [""]
    if terms > ANY_ORDER_TERMS and error_in_eps < terms:
        lines.append(
            f"each element depends on about {terms:,.0f} terms, and beyond {ANY_ORDER_TERMS} "
            "accumulation order may be the cause; add them as a tree, or pass rtol="
        )
    if not knows_own_error and error_in_eps < 16:
        lines.append(
            "the reference's own rounding error is unknown, as it leaves the arrays that it is "
            "given (np.asarray, Python floats, another framework); use NumPy on them directly"
        )
    return "\n  ".join(lines)


def bias(label: str, total_error: float, allowed: float, size: int, dtype: DType) -> str:
    return (
        f"the elements of {label} are wrong as a whole: their mean error is "
        f"{total_error / size:.2g}, and rounding explains {allowed / size:.2g}\n  "
        f"look for a wrong scale or divisor; if sums are meant to be in {dtype}, "
        f"pass precision={dtype.name!r}"
    )


def vacuous(label: str, peak: float, explicit: bool) -> str:
    fix = "lower rtol= and atol=, or drop them" if explicit else "use better-scaled inputs"
    return (
        f"this check cannot fail: all zeros would pass for {label}, "
        f"although the reference reaches {peak:.3g}; {fix}"
    )


def number(value: Any) -> str:
    if not dtypes.is_inexact(value.dtype):
        return str(value)
    return f"{complex(value):.9g}" if value.dtype.kind == "c" else f"{float(value):.9g}"


def _passing_tolerance(found: Mismatch) -> str:
    passing = [
        f"{name}={_rounded_up(amount)}"
        for name, amount in (("atol", found.passing_atol), ("rtol", found.passing_rtol))
        if math.isfinite(amount)
    ]
    return f"would pass with {' or '.join(passing)}" if passing else "no tolerance would pass"


def _rounded_up(amount: float) -> str:
    return f"{amount * 1.05:.2g}"
