"""What the pairs of processes have shown about one row, and the verdict that follows."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from statistics import median

from kernbench.ab.turns import PairedTiming
from kernbench.regression import paired, verdicts
from kernbench.regression.verdicts import Policy, Verdict
from kernbench.results import comparability
from kernbench.workers.channel import Message


@dataclass
class Findings:
    """All that is known of one row. Its dicts of the two checkouts have the keys base and head."""

    name: str
    test: str
    policy: Policy
    described: dict[str, Message] = field(default_factory=dict)
    """What each checkout that has the row says about it."""
    timings: dict[str, list[PairedTiming]] = field(default_factory=dict)
    """For each clock, the timing of each pair of processes."""
    failed: dict[str, str] = field(default_factory=dict)
    """The recorded cause, for each checkout in which the implementation was wrong or raised."""
    notes: dict[str, None] = field(default_factory=dict)

    @property
    def device_timers(self) -> list[str]:
        """The timers to try: the one that first read the row, or those that both workers have."""
        if earlier := self.timings.get("device"):
            return [earlier[0].timers[1]]
        return list(min((each["timers"] for each in self.described.values()), key=len))

    @property
    def threshold(self) -> float:
        return float(self.described["head"]["threshold"] or self.policy.threshold)

    @property
    def limit(self) -> float:
        return math.log1p(self.threshold)

    def open_clocks(self) -> list[str]:
        """List the clocks that need another pair of processes, or a first."""
        if len(self.described) < 2 or self.failed:
            return []
        if self._mismatch() and "mismatch" not in self.policy.allowed:
            return []
        if not self.timings:
            shared = self.described["base"]["clocks"]
            return [clock for clock in self.described["head"]["clocks"] if clock in shared]
        return [
            clock
            for clock, timings in self.timings.items()
            if not paired.is_settled(
                [d.typical for d in timings], [d.average for d in timings], self.limit
            )
        ]

    def verdicts(self) -> list[Verdict]:
        right = self.described.keys() - self.failed.keys()
        if "head" in self.failed and right:
            return [Verdict(self.name, verdicts.FAILED, note=self.failed["head"])]
        if right == {"head"}:
            untested = self.described["head"]["budget"] and "not timed, so its budget is unchecked"
            return [Verdict(self.name, verdicts.NEW).noting(untested)]
        if len(right) < 2:
            return [Verdict(self.name, verdicts.GONE) for _ in right]
        if not self.timings:
            cause = self._mismatch() or "it could not be timed on both sides together"
            return [Verdict(self.name, verdicts.NOT_COMPARABLE, note=cause)]
        base, head = self.described["base"], self.described["head"]
        found = {clock: self._on(clock) for clock in sorted(self.timings)}
        own = head["clock"] if head["clock"] in found else "wall"
        found[own] = found[own].with_errors(base["error"], head["error"]).within(head["budget"])
        found[own] = found[own].noting("; ".join(self.notes))
        return list(found.values())

    def _mismatch(self) -> str:
        base, head = (_method(self.described[side]["method"]) for side in ("base", "head"))
        for timings in self.timings.values():
            if len(set(timings[0].timers)) > 1:
                base["timer"], head["timer"] = timings[0].timers
        return comparability.differences(base, head)

    def _on(self, clock: str) -> Verdict:
        timings = self.timings[clock]
        old, new = (median(timing.seconds[side] for timing in timings) for side in (0, 1))
        verdict = Verdict(
            self.name, verdicts.NOT_COMPARABLE, clock, old, new, note=self._mismatch()
        )
        if verdict.note and "mismatch" not in self.policy.allowed:
            return verdict
        typical = verdict.measured(*paired.combined([d.typical for d in timings]), self.threshold)
        average = verdict.measured(*paired.combined([d.average for d in timings]), self.threshold)
        return typical.or_on_average(average)


def _method(facts: Message) -> comparability.Method:
    return comparability.method(facts | comparability.arrays(facts["shapes"], facts["dtypes"]))
