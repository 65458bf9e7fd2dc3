"""The fastest implementation of each kernel."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from kernbench.report import speedup
from kernbench.report.rows import ReportRow
from kernbench.results.record import BEST, TIED
from kernbench.results.row import Row


@dataclass(frozen=True)
class Winner:
    """Ratios are geometric means over the cases in which the winner was raced."""

    kernel: str
    device: str
    winner: str
    wins: int
    cases: int
    runner_up: str
    """The one that was most often the fastest of the others."""
    lead: float
    """Over the fastest of the others in each case."""
    speedup: float | None
    row: str
    """The winner's longest row."""
    is_tie: bool = False
    """Whether no case could tell it from the fastest of the others."""


def in_order(race: Sequence[Row]) -> list[Row]:
    """The best first. By wall time where the clocks differ; a target only repeats another row."""
    rows = [row for row in race if row.record.target is None] or list(race)
    by_wall = len({row.clock for row in rows}) > 1
    is_ranked = sum(row.record.rank == BEST for row in rows) == 1

    def key(row: Row) -> tuple[int, float]:
        place = {BEST: 0, TIED: 1}.get(row.record.rank or "", 2) if is_ranked else 0
        return place, row.record.wall if by_wall else row.record.time

    return sorted(rows, key=key)


def of(rows: Iterable[ReportRow]) -> list[Winner]:
    """A kernel with only one implementation in each case has none."""
    by_kernel: dict[tuple[str, str], dict[str, list[ReportRow]]] = {}
    for row in rows:
        if row.record.target is None:
            cases = by_kernel.setdefault((row.record.kernel, row.record.device), {})
            cases.setdefault(row.race, []).append(row)
    winners = []
    for cases in by_kernel.values():
        races = [race for race in cases.values() if len({e.implementation for e in race}) > 1]
        if races:
            winners.append(_winner(list(map(_in_order, races))))
    return sorted(winners, key=lambda winner: (winner.kernel, winner.device))


def _in_order(race: list[ReportRow]) -> list[ReportRow]:
    by_row = {id(each.row): each for each in race}
    return [by_row[id(row)] for row in in_order([each.row for each in race])]


def _winner(races: list[list[ReportRow]]) -> Winner:
    wins = Counter(race[0].implementation for race in races)
    most = max(wins.values())
    leaders = (_if_winner(name, most, races) for name, count in wins.items() if count == most)
    return max(leaders, key=lambda winner: winner.lead)


def _if_winner(name: str, wins: int, races: list[list[ReportRow]]) -> Winner:
    pairs = [
        (own, next(row for row in race if row.implementation != name))
        for race in races
        if (own := next((row for row in race if row.implementation == name), None))
    ]
    speedups = [own.figures["speedup"] for own, _ in pairs if own.figures["speedup"]]
    longest = max((own for own, _ in pairs), key=lambda own: own.record.time)
    return Winner(
        kernel=longest.figures["kernel"],
        device=longest.record.device,
        winner=name,
        wins=wins,
        cases=len(races),
        runner_up=Counter(other.implementation for _, other in pairs).most_common(1)[0][0],
        lead=geometric_mean(speedup.ratio(other.record, own.record) for own, other in pairs),
        speedup=geometric_mean(speedups) if speedups else None,
        row=longest.row.name,
        is_tie=all({own.record.rank, other.record.rank} <= {BEST, TIED} for own, other in pairs),
    )
