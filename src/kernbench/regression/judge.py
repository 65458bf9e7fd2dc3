"""Judging rows against a saved baseline."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

from kernbench.regression import noise, verdicts
from kernbench.regression.baseline import Baseline
from kernbench.regression.verdicts import Conclusion, Policy, Verdict
from kernbench.results.row import FailedRow, Row

_USUAL_WANDER = 0.25


def row(new: Row, baseline: Baseline, policy: Policy) -> list[Verdict]:
    """One verdict for each clock that both runs read."""
    old = baseline.row(new.name)
    if old is None:
        return [_alone(new)]
    found = [
        _on(clock, old, new, baseline, policy) for clock in new.readings if clock in old.readings
    ]
    own = next((i for i, verdict in enumerate(found) if verdict.clock == new.clock), 0)
    found[own] = (
        found[own].with_errors(old.record.error, new.record.error).within(new.record.budget)
    )
    if new.record.leaves_device:
        found[own] = found[own].noting("it leaves the device")
    return [v if v is found[own] else replace(v, aside=_is_launch_noise(v)) for v in found]


def failed_row(new: FailedRow, baseline: Baseline) -> list[Verdict]:
    """An implementation that had a time may not lose it. One that never had any may fail on."""
    if (old := baseline.row(new.name)) is None:
        return []
    note = f"{new.status}: {new.cause}"
    return [Verdict(new.name, verdicts.FAILED, old.clock, old.record.time, note=note)]


def run(
    rows: Mapping[str, Row],
    failed_rows: Mapping[str, FailedRow],
    baseline: Baseline,
    policy: Policy,
    expected: Iterable[str],
) -> Conclusion:
    """`expected` are the baseline's rows that this run should have too."""
    found = [verdict for new in rows.values() for verdict in row(new, baseline, policy)]
    found += [verdict for new in failed_rows.values() for verdict in failed_row(new, baseline)]
    gone = (
        baseline.rows[name] for name in expected if name not in rows and name not in failed_rows
    )
    found += [Verdict(old.name, verdicts.GONE, old.clock, old.record.time) for old in gone]
    return Conclusion(baseline.label, found, policy)


def over_budget(new: Row) -> list[Verdict]:
    """A budget needs no baseline."""
    verdict = _alone(new)
    return [verdict] if verdict.verdict == verdicts.SLOWER else []


def _is_launch_noise(verdict: Verdict) -> bool:
    """Launches wander so much between processes that nearly every GPU row would be unsure."""
    undecided = verdict.verdict in (verdicts.SAME, verdicts.UNSURE) and not verdict.note
    return verdict.clock == "wall" and undecided and verdict.rise < _USUAL_WANDER


def _alone(new: Row) -> Verdict:
    seconds = new.readings[new.clock].seconds
    return Verdict(new.name, verdicts.NEW, new.clock, new=seconds).within(new.record.budget)


def _on(clock: str, old: Row, new: Row, baseline: Baseline, policy: Policy) -> Verdict:
    before, now = old.readings[clock], new.readings[clock]
    verdict = Verdict(new.name, verdicts.NOT_COMPARABLE, clock, before.seconds, now.seconds)
    if differences := old.differences(new, clock):
        verdict = verdict.noting(differences)
        if "mismatch" not in policy.allowed:
            return verdict
    doubt = noise.between_runs(old, clock, baseline.drift, math.hypot(before.margin, now.margin))
    log_ratio = math.log(now.seconds) - math.log(before.seconds)
    threshold = new.record.threshold or policy.threshold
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
