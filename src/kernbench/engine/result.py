"""What `kb.bench`, `kb.check` and the fixtures return."""

from __future__ import annotations

import cProfile
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from kernbench.errors import UsageError, unknown
from kernbench.report import figures, notebook, table, terminal, text, winners
from kernbench.results import saving
from kernbench.results.record import TIED
from kernbench.results.row import FailedRow, Row
from kernbench.support import files


@dataclass(frozen=True)
class Result:
    """The outcome of `kb.bench`, `kb.check` or a fixture's call.

    After a race, `result["name"]` is one implementation's. The result's own name, output, error,
    times and status are those of `target` for a `Kernel`, and otherwise the first one's.
    With `passes=`, `result["backward"]` is that pass's, and the result's own are the first pass's;
    but its status is that of any pass that failed.
    """

    name: str
    """The implementation's name."""
    output: Any = field(repr=False)
    """What it gave for the caller's own values."""
    error: float | None
    """The largest error over the largest expected magnitude. None if it was not checked."""
    time: float | None = None
    """The median in seconds per call, on the row's clock. None if it was not timed."""
    wall: float | None = None
    """The same on the host's clock, with the wait for the device."""
    _: KW_ONLY
    status: str = "ok"
    """'ok', 'wrong' or 'raised'."""
    resolution: float | None = None
    """The smallest common gain that the check would have refused, such as 0.004."""
    stress: Mapping[str, Any] | None = field(default=None, repr=False, compare=False)
    """The kinds that were `tried` and `skipped`, the `skipped_draws` with their `causes`, the
    arguments that each kind left `unreached`, and those that stayed `fixed`, with the cause."""
    racers: Mapping[str, Result] = field(default_factory=dict, repr=False)
    passes: Mapping[str, Result] = field(default_factory=dict, repr=False, compare=False)
    _failure: Exception | None = field(default=None, repr=False, compare=False)
    _row: Row | FailedRow | None = field(default=None, repr=False, compare=False)
    _python_profile: cProfile.Profile | None = field(default=None, repr=False, compare=False)
    _identity: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    _doubts: tuple[str, ...] = field(default=(), repr=False, compare=False)

    def __getitem__(self, name: str) -> Result:
        if name not in self:
            if name in self.passes:
                return self.passes[name]
            raise KeyError(unknown("implementation", name, [*self, *self.passes]))
        return self.racers.get(name, self)

    def __iter__(self) -> Iterator[str]:
        return iter(self.racers or [self.name])

    @property
    def speedup(self) -> float | None:
        """The baseline's time over this one's, by paired rounds. None outside a timed race."""
        return self._row.record.speedup if isinstance(self._row, Row) else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval of `speedup`. Where it includes 1, the two are tied."""
        ends = self._row.record.interval if isinstance(self._row, Row) else None
        return (ends[0], ends[1]) if ends else None

    @property
    def best(self) -> str | None:
        """The fastest right implementation, or the baseline if that ties with it. See `ties`."""
        rows = self._right_rows()
        return winners.in_order(rows)[0].record.implementation if rows else None

    @property
    def ties(self) -> list[str]:
        """The other implementations that the race could not tell from the fastest."""
        best, tied = self.best, [r.record for r in self._right_rows() if r.record.rank == TIED]
        return [r.implementation for r in tied if not r.target and r.implementation != best]

    @property
    def failed(self) -> dict[str, Exception]:
        """The exception of each implementation that was wrong or raised."""
        return {r.name: r._failure for r in _parts(self) if r._failure is not None}

    @property
    def rows(self) -> list[dict[str, Any]]:
        """One flat dict for each implementation, as `pandas.DataFrame` takes them."""
        if self.passes:
            return [
                row | {"pass": which} for which, part in self.passes.items() for row in part.rows
            ]
        siblings = [row.record for row in rows_of(self)[0]]
        return [
            figures.flat(part._row, siblings)
            if part._row
            else figures.untimed(part._identity, part.error, part.resolution, part.stress)
            for part in _parts(self)
        ]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a saved run to `path`, for `kernbench compare` and `kernbench report`."""
        save([self], path)

    def _right_rows(self) -> list[Row]:
        """The first pass's rows, of the implementations that failed in no pass."""
        rows, _ = rows_of(next(iter(self.passes.values()), self))
        failed = self.failed
        return [row for row in rows if row.record.implementation not in failed]

    def __str__(self) -> str:
        return as_text([self])

    def _repr_html_(self) -> str:
        return as_html([self])


def save(results: Sequence[Result], path: str | os.PathLike[str]) -> None:
    rows, failed_rows = rows_of(*results)
    if not rows:
        raise UsageError("this result has no times to save; get them with kb.bench")
    writer = saving.RunWriter(files.typed(path))
    writer.require_usable()
    writer.write(saving.run_of(rows, failed_rows))


def as_text(results: Sequence[Result]) -> str:
    rows, failed_rows = rows_of(*results)
    if rows:
        return "\n".join(line for line, _ in terminal.lines(table.of(rows, failed_rows)))
    return "\n".join(text.printable(figures.in_words(row)) for each in results for row in each.rows)


def as_html(results: Sequence[Result]) -> str:
    rows, failed_rows = rows_of(*results)
    if rows:
        return notebook.html(table.of(rows, failed_rows))
    return notebook.preformatted(as_text(results))


def rows_of(*results: Result) -> tuple[list[Row], list[FailedRow]]:
    rows = [part._row for result in results for part in _parts(result)]
    return [r for r in rows if isinstance(r, Row)], [r for r in rows if isinstance(r, FailedRow)]


def count_right(result: Result) -> int:
    return sum(part.status == "ok" for part in _parts(result))


def doubts_of(result: Result) -> list[str]:
    """The warnings about the reference, stress and the memory budget, in any pass."""
    return list(dict.fromkeys(doubt for part in _parts(result) for doubt in part._doubts))


def python_profiles(result: Result) -> dict[str, cProfile.Profile]:
    """By the name of the row."""
    return {p._row.name: p._python_profile for p in _parts(result) if p._row and p._python_profile}


def _parts(result: Result) -> list[Result]:
    if result.passes:
        return [part for each in result.passes.values() for part in _parts(each)]
    return list(result.racers.values()) or [result]
