"""What the pairs of processes have shown about one row, and the verdict that follows."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import median

from kernbench.ab.turns import LoneTiming, PairedTiming
from kernbench.regression import checking, decisions, gpu_changes, paired
from kernbench.regression.checking import Checking
from kernbench.regression.verdicts import Policy, Verdict
from kernbench.results import comparability
from kernbench.timing import clocks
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
    checks: dict[str, Checking] = field(default_factory=dict)
    alone: list[dict[str, LoneTiming]] = field(default_factory=list)
    """For a new row with a budget, the head's time on each clock, in each process."""

    @property
    def is_sustained(self) -> bool:
        return all(each["method"]["sustained"] for each in self.described.values())

    @property
    def is_new(self) -> bool:
        return self.described.keys() - self.failed.keys() == {"head"}

    @property
    def wants_time_alone(self) -> bool:
        """Whether the row is new and has a budget that it has not been seen to keep or to break."""
        if not (self.is_new and self.described["head"]["budget"]):
            return False
        return not self.alone or (self._alone().is_slower and len(self.alone) < paired.FEWEST_PAIRS)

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
        if self._mismatch() and not decisions.MISMATCH.is_allowed(self.policy.allowed):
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
            return [Verdict(self.name, decisions.FAILED, note=self.failed["head"])]
        if self.is_new:
            return [self._alone()]
        if len(right) < 2:
            return [Verdict(self.name, decisions.GONE) for _ in right]
        if not self.timings:
            if self._mismatch() and not decisions.MISMATCH.is_allowed(self.policy.allowed):
                return [Verdict(self.name, decisions.MISMATCH, note=self._mismatch())]
            return [Verdict(self.name, decisions.UNTIMED, note="the two sides never met in it")]
        base, head = self.checks["base"], self.checks["head"]
        found = {clock: self._on(clock) for clock in sorted(self.timings)}
        leaves_device = any(timing.leaves_device for timing in self.timings.get("device", ()))
        own = self._own_clock({c: verdict.new or 0 for c, verdict in found.items()}, leaves_device)
        found[own] = (
            found[own]
            .with_errors(base.error, head.error)
            .within(self.described["head"]["budget"])
            .noting(checking.lost_determinism(base, head))
            .unless_allowed(decisions.CHECKED_LESS, checking.lost(base, head), self.policy)
            .noting("; ".join(self.notes))
        )
        slower = [clock for clock, verdict in found.items() if verdict.is_slower]
        if slower and "device" in self.timings:
            changes = gpu_changes.of_launches(*self.timings["device"][0].launches)
            found[slower[0]] = found[slower[0]].noting(changes)
        return list(found.values())

    def _own_clock(self, seconds: Mapping[str, float], leaves_device: bool) -> str:
        """Pick the clock that a budget applies to, given the head's time on each."""
        named, is_sustained = self.described["head"]["named_clock"], self.is_sustained
        return clocks.deciding(
            seconds, named, leaves_device=leaves_device, is_sustained=is_sustained
        )

    def _alone(self) -> Verdict:
        budget = self.described["head"]["budget"]
        if not self.alone:
            note = "its budget could not be checked" * bool(budget)
            return Verdict(self.name, decisions.UNTIMED if budget else decisions.NEW, note=note)
        seconds = {clock: timing.seconds for clock, timing in self.alone[-1].items()}
        clock = self._own_clock(seconds, any(t.leaves_device for t in self.alone[-1].values()))
        return Verdict(self.name, decisions.NEW, clock, new=seconds[clock]).within(budget)

    def _mismatch(self) -> str:
        base, head = (_method(self.described[side]["method"]) for side in ("base", "head"))
        for timings in self.timings.values():
            if len(set(timings[0].timers)) > 1:
                base["timer"], head["timer"] = timings[0].timers
        return comparability.differences(base, head)

    def _on(self, clock: str) -> Verdict:
        timings = self.timings[clock]
        old, new = (median(timing.seconds[side] for timing in timings) for side in (0, 1))
        verdict = Verdict(self.name, decisions.MISMATCH, clock, old, new, note=self._mismatch())
        if verdict.note and not decisions.MISMATCH.is_allowed(self.policy.allowed):
            return verdict
        change, noise = paired.combined([each.typical for each in timings])
        on_average = paired.combined([each.average for each in timings])
        typical = verdict.measured(change, noise, self.threshold)
        found = typical.or_on_average(verdict.measured(*on_average, self.threshold))
        return found.at_most(max(change + noise, on_average[0]))


def _method(facts: Message) -> comparability.Method:
    return comparability.method(facts | comparability.arrays(facts["shapes"], facts["dtypes"]))
