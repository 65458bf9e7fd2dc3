"""What the pairs of processes have shown about one row, and the verdict that follows."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from statistics import median

from kernbench.ab import estimates
from kernbench.ab.channel import Message
from kernbench.ab.duel import Duel
from kernbench.results import verdicts
from kernbench.results.verdicts import Policy, Verdict


@dataclass
class Evidence:
    name: str
    test: str
    policy: Policy
    described: dict[str, Message] = field(default_factory=dict)
    """What each side that has the row says about it."""
    duels: dict[str, list[Duel]] = field(default_factory=dict)
    """By clock, one for each pair of processes."""

    @property
    def threshold(self) -> float:
        return float(self.described["head"]["threshold"] or self.policy.threshold)

    @property
    def limit(self) -> float:
        return math.log1p(self.threshold)

    def open_clocks(self) -> list[str]:
        """The clocks that need another pair of processes, or a first."""
        if len(self.described) < 2 or (self._mismatch() and "mismatch" not in self.policy.allowed):
            return []
        if not self.duels:
            shared = self.described["base"]["clocks"]
            return [clock for clock in self.described["head"]["clocks"] if clock in shared]
        return [
            clock
            for clock, duels in self.duels.items()
            if not estimates.is_settled(
                [d.typical for d in duels], [d.average for d in duels], self.limit
            )
        ]

    def verdicts(self) -> list[Verdict]:
        if len(self.described) < 2:
            return [Verdict(self.name, verdicts.NEW if "head" in self.described else verdicts.GONE)]
        if not self.duels:
            cause = self._mismatch() or "it could not be timed on both sides together"
            return [Verdict(self.name, verdicts.NOT_COMPARABLE, note=cause)]
        base, head = self.described["base"], self.described["head"]
        found = {clock: self._on(clock) for clock in sorted(self.duels)}
        own = head["clock"] if head["clock"] in found else "wall"
        found[own] = found[own].with_errors(base["error"], head["error"]).within(head["budget"])
        return list(found.values())

    def _mismatch(self) -> str:
        base, head = (dict(self.described[side]["method"]) for side in ("base", "head"))
        for duels in self.duels.values():
            if len(set(duels[0].timers)) > 1:
                base["timer"], head["timer"] = duels[0].timers
        return verdicts.differences(base, head)

    def _on(self, clock: str) -> Verdict:
        duels = self.duels[clock]
        old, new = (median(duel.seconds[side] for duel in duels) for side in (0, 1))
        verdict = Verdict(
            self.name, verdicts.NOT_COMPARABLE, clock, old, new, note=self._mismatch()
        )
        if verdict.note and "mismatch" not in self.policy.allowed:
            return verdict
        typical = verdict.measured(*estimates.combined([d.typical for d in duels]), self.threshold)
        average = verdict.measured(*estimates.combined([d.average for d in duels]), self.threshold)
        return typical.or_on_average(average)
