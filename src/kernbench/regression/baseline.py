"""Choosing the rows that a run is judged against."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from kernbench.errors import UsageError
from kernbench.regression import noise
from kernbench.regression.noise import Drift
from kernbench.results import saved_run, storage
from kernbench.results.row import Row
from kernbench.results.saved_run import SavedRun


@dataclass(frozen=True)
class Baseline:
    label: str
    rows: dict[str, Row]
    drift: Drift
    older_rows: dict[str, Row]
    """Rows that only earlier runs have, so that a partial run does not hide them."""
    failures: Mapping[str, str]
    is_incomplete: bool

    def why_untimed(self, test: str) -> str | None:
        if test in self.failures:
            return "its test failed in the baseline"
        cut_short = "the baseline was cut short, and may not have reached it"
        return cut_short if self.is_incomplete else None

    def row(self, name: str) -> Row | None:
        return self.rows.get(name) or self.older_rows.get(name)


def named(path: Path) -> Baseline:
    return _baseline(saved_run.read(path), automatic=False)


def latest(folders: list[Path]) -> Baseline:
    """Pick the newest run that did not fail the gate. A damaged one is an error, never skipped."""
    for path in reversed(storage.saved_in(folders)):
        run = saved_run.read(path)
        if not run.failed_gate:
            return _baseline(run, automatic=True)
    raise UsageError(
        f"{folders[0]} holds no run that can be a baseline; save one with --benchmark-save=NAME"
    )


def _baseline(run: SavedRun, automatic: bool) -> Baseline:
    if not run.rows:
        raise UsageError(f"{run.path} has no rows to compare with; save a run that has some")
    history = list(islice(_earlier_runs(run.path), storage.HISTORY_RUNS))
    older = {name: row for past in reversed(history) for name, row in past.rows.items()}
    older = {name: row for name, row in older.items() if automatic and name not in run.rows}
    drift = noise.drift([past.rows for past in (run, *history)])
    rows = run.rows | (_kept_rows(run) if automatic else {})
    return Baseline(run.path.name, rows, drift, older, run.failures, run.is_incomplete)


def _kept_rows(run: SavedRun) -> dict[str, Row]:
    """The baselines of rows that a gated run left out, or was unsure of."""
    paths = (run.path.with_name(source) for source in set(run.kept.values()) if source)
    runs = {path.name: saved_run.read(path).rows for path in paths if path.exists()}
    found = ((name, runs.get(source, {}).get(name)) for name, source in run.kept.items())
    return {name: row for name, row in found if row is not None}


def _earlier_runs(path: Path) -> Iterator[SavedRun]:
    """Yield the passed runs before `path`. They only refine noise, so damaged ones are skipped."""
    for earlier in storage.earlier_than(path):
        try:
            run = saved_run.read(earlier)
        except UsageError:
            continue
        if not run.failed_gate:
            yield run
