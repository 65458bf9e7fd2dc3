"""Wording a wrong result so that the bug can be found."""

from __future__ import annotations

import math
from typing import Any

from kernbench.accuracy import patterns
from kernbench.accuracy.compare import Mismatch
from kernbench.accuracy.summation import ANY_ORDER_TERMS
from kernbench.tensors import dtypes
from kernbench.tensors.dtypes import DType, Host


def mismatch(
    label: str, got: Host, expected: Host, found: Mismatch, dtype: DType, terms: float
) -> str:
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
    if terms > ANY_ORDER_TERMS and math.isfinite(found.passing_atol):
        lines.append(
            f"each element depends on about {terms:,.0f} terms, and beyond {ANY_ORDER_TERMS} "
            "accumulation order may be the cause; add them as a tree, or pass rtol="
        )
    return "\n  ".join(lines)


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
