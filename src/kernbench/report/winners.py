"""The fastest implementation of each kernel."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any

from kernbench.report import speedup
from kernbench.report.rows import ReportRow
from kernbench.results.record import BEST, TIED
from kernbench.results.row import FailedRow, Row

Failures = Counter[tuple[str, str, str]]
"""The number of failed rows, by kernel, device and implementation."""


@dataclass(frozen=True)
class Winner:
    """A kernel's fastest implementation. Ratios are geometric means over the cases that it ran."""

    kernel: str
    device: str
    winner: str
    wins: int
    cases: int
    runner_up: str
    """The fastest of the others, after "mostly" where that is not always the same one."""
    lead: float
    """Its speed-up over the fastest of the others in each case."""
    speedup: float | None
    """Its speed-up over the baseline, or None where the cases have different baselines."""
    is_tie: bool
    """Whether no case could tell it from the fastest of the others."""
    failures: int
    """How often it was wrong or raised."""


def in_order(race: Sequence[Row]) -> list[Row]:
    """Sort a race, the best first, by wall time where clocks differ. A target row is left out."""
    rows = [row for row in race if row.record.target is None] or list(race)
    by_wall = len({row.clock for row in rows}) > 1
    is_ranked = sum(row.record.rank == BEST for row in rows) == 1

    def key(row: Row) -> tuple[int, float]:
        place = {BEST: 0, TIED: 1}.get(row.record.rank or "", 2) if is_ranked else 0
        return place, row.record.wall if by_wall else row.record.time

    return sorted(rows, key=key)


def races(rows: Iterable[ReportRow]) -> list[list[ReportRow]]:
    """The rows of each case that has several implementations, the best first."""
    cases: dict[tuple[str, str, str], list[ReportRow]] = {}
    for row in rows:
        if row.record.target is None:
            cases.setdefault((row.record.kernel, row.record.device, row.race), []).append(row)
    return [_in_order(race) for race in cases.values() if len({e.implementation for e in race}) > 1]


def of(rows: Iterable[ReportRow], failed_rows: Iterable[FailedRow]) -> list[Winner]:
    """Find each kernel's winner. page/winners.js does so for the races that a filter keeps."""
    by_kernel: dict[tuple[str, str], list[list[ReportRow]]] = {}
    for race in races(rows):
        by_kernel.setdefault((race[0].record.kernel, race[0].record.device), []).append(race)
    failures = Counter((row.kernel, row.device, row.implementation) for row in failed_rows)
    return [_winner(by_kernel[key], failures) for key in sorted(by_kernel)]


def against_the_rest(own: ReportRow, race: list[ReportRow]) -> dict[str, Any]:
    """Compare one row with the fastest of the others in its race."""
    other = next(row for row in race if row.implementation != own.implementation)
    return {
        "implementation": own.implementation,
        "other": other.implementation,
        "lead": speedup.ratio(other.record, own.record),
        "is_tie": {own.record.rank, other.record.rank} <= {BEST, TIED},
    }


def _in_order(race: list[ReportRow]) -> list[ReportRow]:
    by_row = {id(each.row): each for each in race}
    return [by_row[id(row)] for row in in_order([each.row for each in race])]


def _winner(races: list[list[ReportRow]], failures: Failures) -> Winner:
    """The implementation that wins most of `races`, and among equals has the largest lead."""
    wins = Counter(race[0].implementation for race in races)
    summaries = (_summary(name, count, races, failures) for name, count in wins.items())
    return max(summaries, key=lambda winner: (winner.wins, winner.lead))


def _summary(name: str, wins: int, races: list[list[ReportRow]], failures: Failures) -> Winner:
    entered = [
        (own, against_the_rest(own, race))
        for race in races
        if (own := next((row for row in race if row.implementation == name), None))
    ]
    rows, results = zip(*entered, strict=True)
    compared = [own.figures for own in rows if own.figures["speedup"]]
    has_one_baseline = len({each["baseline"] for each in compared}) == 1
    others = Counter(result["other"] for result in results)
    return Winner(
        kernel=rows[0].figures["kernel"],
        device=rows[0].record.device,
        winner=name,
        wins=wins,
        cases=len(races),
        runner_up="mostly " * (len(others) > 1) + others.most_common(1)[0][0],
        lead=geometric_mean(result["lead"] for result in results),
        speedup=geometric_mean(c["speedup"] for c in compared) if has_one_baseline else None,
        is_tie=all(result["is_tie"] for result in results),
        failures=failures[rows[0].record.kernel, rows[0].record.device, name],
    )
