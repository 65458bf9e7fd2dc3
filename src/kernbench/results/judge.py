"""Judging rows against a saved baseline."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

from kernbench.results import noise, verdicts
from kernbench.results.saved_run import SavedRow
from kernbench.results.storage import Baseline
from kernbench.results.verdicts import Conclusion, Policy, Verdict

_USUAL_WANDER = 0.25


def row(new: SavedRow, baseline: Baseline, policy: Policy) -> list[Verdict]:
    """One verdict for each clock that both runs read."""
    old = baseline.row(new.name)
    if old is None:
        return [_alone(new)]
    found = [
        _on(clock, old, new, baseline, policy) for clock in new.readings if clock in old.readings
    ]
    own = next((i for i, verdict in enumerate(found) if verdict.clock == new.clock), 0)
    found[own] = found[own].with_errors(old.error, new.error).within(new.budget)
    return [v if v is found[own] else replace(v, aside=_is_launch_noise(v)) for v in found]


def run(
    rows: Mapping[str, SavedRow], baseline: Baseline, policy: Policy, expected: Iterable[str]
) -> Conclusion:
    """`expected` are the baseline's rows that this run should have too."""
    found = [verdict for new in rows.values() for verdict in row(new, baseline, policy)]
    for old in (baseline.rows[name] for name in expected if name not in rows):
        found.append(Verdict(old.name, verdicts.GONE, old.clock, old.readings[old.clock].seconds))
    return Conclusion(baseline.label, found, policy)


def over_budget(new: SavedRow) -> list[Verdict]:
    """A budget needs no baseline."""
    verdict = _alone(new)
    return [verdict] if verdict.verdict == verdicts.SLOWER else []


def _is_launch_noise(verdict: Verdict) -> bool:
    """Launches wander so much between processes that nearly every GPU row would be unsure."""
    undecided = verdict.verdict in (verdicts.SAME, verdicts.UNSURE) and not verdict.note
    return verdict.clock == "wall" and undecided and verdict.rise < _USUAL_WANDER


def _alone(new: SavedRow) -> Verdict:
    seconds = new.readings[new.clock].seconds
    return Verdict(new.name, verdicts.NEW, new.clock, new=seconds).within(new.budget)


def _on(clock: str, old: SavedRow, new: SavedRow, baseline: Baseline, policy: Policy) -> Verdict:
    before, now = old.readings[clock], new.readings[clock]
    verdict = Verdict(new.name, verdicts.NOT_COMPARABLE, clock, before.seconds, now.seconds)
    if before.method != now.method:
        verdict = verdict.noting(verdicts.differences(before.method, now.method))
        if "mismatch" not in policy.allowed:
            return verdict
    doubt = noise.between_runs(old, clock, baseline.drift, math.hypot(before.margin, now.margin))
    log_ratio = math.log(now.seconds) - math.log(before.seconds)
    threshold = new.threshold or policy.threshold
    spell = noise.of_host_speed(old, new, log_ratio)
    if spell and abs(log_ratio) > math.log1p(threshold):
        verdict = verdict.noting(f"the processor's own speed differed {math.exp(spell):.1f}-fold")
    typical = verdict.measured(log_ratio, math.hypot(doubt, spell), threshold)
    if typical.verdict == verdicts.SAME and noise.baseline_ran_slow(old, new):
        typical = replace(typical, verdict=verdicts.UNSURE).noting(
            "the processor ran slower for the baseline, which can hide a slowdown; save it again"
        )
    if before.mean is None or now.mean is None:
        return typical
    average = replace(verdict, old=before.mean, new=now.mean)
    log_ratio = math.log(now.mean) - math.log(before.mean)
    doubt = math.hypot(noise.between_means(old, clock), spell)
    return typical.or_on_average(average.measured(log_ratio, doubt, threshold))
