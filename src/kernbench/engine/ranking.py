"""Ranking the rows of one race by their paired rounds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kernbench.results.record import BEST, TIED, Record
from kernbench.support.stats import paired_change
from kernbench.timing.measurement import Measurement

# The same code differs by about this however long it is timed, as its buffers lie elsewhere.
_SAME_CODE = 0.005
# The GPU's clocks tick every 32 ns.
_DEVICE_TICK = 32e-9
_LARGEST_CHANGE = 50
# With fewer rounds even a lead of several times lies within the interval.
_TELLING_ROUNDS = 3
# No noise explains a lead this large, however wide the interval is.
_PLAIN_LEAD = 2


@dataclass(frozen=True, eq=False)
class Timed:
    record: Record
    measurement: Measurement


def rank(race: Sequence[Timed], baseline: str) -> None:
    """Give each record its speed-up and its rank. A baseline that failed gives way to the first."""
    if len(race) < 2:
        return
    by_name = {each.record.implementation: each for each in race}
    base = by_name.get(baseline, race[0])
    fastest = _fastest([each for each in race if each.record.target is None] or race)
    tied = [each for each in race if each is fastest or _is_tie(fastest, each)]
    # Noise must not choose: where the baseline is as fast as any, it stays the best.
    best = base if base in tied and _speedup(base, fastest)[0] < _PLAIN_LEAD else fastest
    for each in race:
        speedup, *interval = (1.0, 1.0, 1.0) if each is base else _speedup(base, each)
        record = each.record
        record.baseline, record.speedup, record.interval = (
            base.record.implementation,
            speedup,
            interval,
        )
        record.rank = BEST if each is best else TIED if each in tied else None
        if record.baseline != baseline:
            record.warnings.append(
                f"the baseline {baseline} failed, so the speed-up is against {record.baseline}"
            )
        if len(each.measurement.rounds["wall"]) < _TELLING_ROUNDS:
            record.warnings.append(
                f"a race of fewer than {_TELLING_ROUNDS} rounds cannot tell a lead from a tie; "
                "allow it more calls or more time"
            )


def _fastest(race: Sequence[Timed]) -> Timed:
    """Find the fastest. Rows on the device's clock meet first, so wall time decides least."""
    leader, *others = sorted(race, key=lambda each: (each.record.clock, each.record.time))
    for other in others:
        leader = other if _speedup(leader, other)[0] > 1 else leader
    return leader


def _is_tie(first: Timed, second: Timed) -> bool:
    _, low, high = _speedup(first, second)
    return low <= 1 <= high


def _speedup(base: Timed, other: Timed) -> tuple[float, float, float]:
    clock = "device" if base.record.clock == other.record.clock == "device" else "wall"
    change, low, high = paired_change(*(each.measurement.rounds[clock] for each in (other, base)))
    floor = _SAME_CODE + (_DEVICE_TICK / base.record.time if clock == "device" else 0)
    below, above = (
        min(_LARGEST_CHANGE, math.hypot(gap, floor)) for gap in (change - low, high - change)
    )
    return math.exp(change), math.exp(change - below), math.exp(change + above)
