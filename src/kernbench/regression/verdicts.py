"""Verdicts on rows, and the conclusion that they add up to."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from kernbench.support import units

SLOWER, NOT_COMPARABLE, GONE, UNSURE = "slower", "not comparable", "gone", "unsure"
FAILED, FASTER, NEW, SAME = "failed", "faster", "new", "same"
BY_SEVERITY = (FAILED, SLOWER, NOT_COMPARABLE, GONE, UNSURE, FASTER, NEW, SAME)
COUNTS = "counts"
"""The clock of a verdict whose figures are instructions or estimated cycles."""
PASSED, REGRESSED, CANNOT_JUDGE = 0, 1, 2
_ERROR_GROWTH = 4


@dataclass(frozen=True)
class Policy:
    threshold: float = 0.03
    """The slowdown that fails a row which has no threshold of its own."""
    allowed: frozenset[str] = frozenset()
    prefix: str = "--"
    """What the options that set this policy start with, for messages."""

    @classmethod
    def of(cls, values: Mapping[str, Any], prefix: str) -> Policy:
        """Make a policy from checked option `values`, by name."""
        return cls(
            values.get("threshold", cls.threshold), frozenset(values.get("allow", ())), prefix
        )


@dataclass(frozen=True)
class Verdict:
    """The judgement of one row on one clock. Times are seconds, and changes are fractions."""

    name: str
    verdict: str
    clock: str = "wall"
    old: float | None = None
    new: float | None = None
    change: float | None = None
    low: float | None = None
    high: float | None = None
    threshold: float | None = None
    resolution: float | None = None
    """The smallest slowdown that would have been called one."""
    old_error: float | None = None
    new_error: float | None = None
    note: str = ""
    aside: bool = False
    """Whether this time says nothing, because the row's device time or counts speak for it."""

    @property
    def rise(self) -> float:
        return self.change or 0.0

    def measured(self, log_ratio: float, noise: float, threshold: float) -> Verdict:
        """Judge a change. Slower or faster needs a gap beyond both `threshold` and `noise`."""
        limit, verdict = math.log1p(threshold), SAME
        if abs(log_ratio) > limit:
            verdict = UNSURE if abs(log_ratio) <= noise else SLOWER if log_ratio > 0 else FASTER
        change, low, high, resolution = (
            math.expm1(min(x, 700))
            for x in (log_ratio, log_ratio - noise, log_ratio + noise, max(limit, noise))
        )
        figures = {"change": change, "low": low, "high": high, "resolution": resolution}
        return replace(self, verdict=verdict, threshold=threshold, **figures)  # type: ignore[arg-type]

    def or_on_average(self, average: Verdict) -> Verdict:
        """Prefer the verdict on the `average` if only that is slower, as when a few calls are."""
        if average.verdict == SLOWER and self.verdict != SLOWER:
            return average.noting("on average; the typical call is not, so some calls are slow")
        return self

    def noting(self, note: str | None) -> Verdict:
        return replace(self, note="; ".join(filter(None, (self.note, note))))

    def with_errors(self, old: float | None, new: float | None) -> Verdict:
        note = None
        if old is not None and new is None:
            note = "no longer checked"
        elif old is not None and new is not None and new > _ERROR_GROWTH * old:
            note = f"error grew from {old:.1g} to {new:.1g}"
        return replace(self, old_error=old, new_error=new).noting(note)

    def within(self, budget: float | None) -> Verdict:
        if budget is None or self.new is None or self.new <= budget:
            return self
        over = f"over its budget of {units.format_seconds(budget)}"
        return replace(self, verdict=SLOWER).noting(over)


@dataclass(frozen=True)
class Conclusion:
    baseline: str
    verdicts: list[Verdict]
    policy: Policy
    problems: tuple[str, ...] = ()
    """Further reasons why no judgement is possible."""
    paired: bool = False
    """Whether the two sides were timed in turns."""
    changes: tuple[str, ...] = ()
    """The software whose version differs between the two sides."""

    @property
    def worst(self) -> dict[str, Verdict]:
        """For each row, the worse of its clocks' verdicts."""
        return {verdict.name: verdict for verdict in reversed(self.telling)}

    @property
    def counts(self) -> dict[str, int]:
        """The number of rows that have each verdict as their worst."""
        counted = Counter(verdict.verdict for verdict in self.worst.values())
        return {verdict: counted[verdict] for verdict in BY_SEVERITY if counted[verdict]}

    @property
    def by_severity(self) -> list[Verdict]:
        """The verdicts, worst first. Among slower or unsure ones the largest slowdown leads."""
        return sorted(
            self.verdicts,
            key=lambda v: (BY_SEVERITY.index(v.verdict), -v.rise * (v.verdict in (SLOWER, UNSURE))),
        )

    @property
    def telling(self) -> list[Verdict]:
        return [verdict for verdict in self.by_severity if not verdict.aside]

    @property
    def obstacles(self) -> list[str]:
        counts, found = self.counts, list(self.problems)
        fix = f"{'' if self.paired else 'save a new baseline, or '}pass {self.policy.prefix}allow"
        if NOT_COMPARABLE in counts:
            found.append(f"some rows are not comparable ({fix}=mismatch)")
        elif all(verdict.change is None for verdict in self.verdicts) and not found:
            # Where the base has no benchmarks yet, there is nothing that could have been lost.
            found += ["nothing was compared"] * (not self.paired or counts.keys() != {NEW})
        if GONE in counts and "gone" not in self.policy.allowed:
            found.append(f"some rows are gone ({fix}=gone)")
        return found

    @property
    def has_regressed(self) -> bool:
        return any(verdict.verdict in (FAILED, SLOWER) for verdict in self.telling)

    @property
    def status(self) -> int:
        if self.has_regressed:
            return REGRESSED
        return CANNOT_JUDGE if self.obstacles else PASSED
