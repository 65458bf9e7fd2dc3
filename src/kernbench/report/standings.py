"""The fastest implementation of each kernel."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import geometric_mean

from kernbench.report.entries import Entry


@dataclass(frozen=True)
class Standing:
    """Ratios are geometric means over the cases in which the winner had a rival."""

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


def of(entries: Iterable[Entry]) -> list[Standing]:
    """A kernel with only one implementation in each case has none."""
    by_kernel: dict[tuple[str, str], dict[str, list[Entry]]] = {}
    for entry in entries:
        if not entry.is_target:
            cases = by_kernel.setdefault((entry.kernel, entry.device), {})
            cases.setdefault(entry.rivals, []).append(entry)
    standings = []
    for cases in by_kernel.values():
        races = [race for race in cases.values() if len({e.contender for e in race}) > 1]
        if races:
            standings.append(_standing([sorted(race, key=lambda e: e.time) for race in races]))
    return sorted(standings, key=lambda standing: (standing.kernel, standing.device))


def _standing(races: list[list[Entry]]) -> Standing:
    wins = Counter(race[0].contender for race in races)
    most = max(wins.values())
    leaders = (_if_winner(name, most, races) for name, count in wins.items() if count == most)
    return max(leaders, key=lambda standing: standing.lead)


def _if_winner(name: str, wins: int, races: list[list[Entry]]) -> Standing:
    pairs = [
        (own, next(entry for entry in race if entry.contender != name))
        for race in races
        if (own := next((entry for entry in race if entry.contender == name), None))
    ]
    speedups = [own.speedup for own, _ in pairs if own.speedup]
    longest = max((own for own, _ in pairs), key=lambda own: own.time)
    return Standing(
        kernel=longest.kernel,
        device=longest.device,
        winner=name,
        wins=wins,
        cases=len(races),
        runner_up=Counter(rival.contender for _, rival in pairs).most_common(1)[0][0],
        lead=geometric_mean(rival.time / own.time for own, rival in pairs),
        speedup=geometric_mean(speedups) if speedups else None,
        row=longest.name,
    )
