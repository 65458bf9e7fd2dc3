"""Finding saved runs, and choosing a baseline among them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from kernbench import files
from kernbench.errors import UsageError
from kernbench.results import noise, saved_run
from kernbench.results.noise import Drift
from kernbench.results.saved_run import SavedRow, SavedRun

_NUMBERED = re.compile(r"(\d{4,})_.*\.json", re.DOTALL)
_HISTORY_RUNS = 10
_HISTORY_BYTES = 50 * 10**6


@dataclass(frozen=True)
class Baseline:
    label: str
    rows: dict[str, SavedRow]
    drift: Drift
    older_rows: dict[str, SavedRow]
    """Rows that only earlier runs have, so that a partial run does not hide them."""

    def row(self, name: str) -> SavedRow | None:
        return self.rows.get(name) or self.older_rows.get(name)


def find(wanted: str, folders: list[Path]) -> Path:
    """A path, or the number or name of a run saved in one of `folders`."""
    path = files.typed(wanted)
    if os.path.exists(path) and not path.is_dir():  # noqa: PTH110 - pathlib raises for a long name
        return path
    saved = [run for folder in folders for run in _numbered(folder)]
    matches = [run for run in saved if _is_called(run, wanted)]
    if len(matches) > 1:
        listed = ", ".join(f"{run.parent.name}/{run.name}" for run in matches[:3])
        raise UsageError(f"{wanted!r} matches {len(matches)} saved runs ({listed}); give a path")
    if not matches:
        latest = ", ".join(run.stem for run in saved[-3:])
        fix = f"the latest are {latest}" if saved else "save one with --benchmark-save=NAME"
        raise UsageError(f"{wanted!r} is neither a file nor a run saved in {folders[0]}; {fix}")
    return matches[0]


def named_baseline(path: Path) -> Baseline:
    return _baseline(saved_run.read(path), automatic=False)


def latest_baseline(folders: list[Path]) -> Baseline:
    """The newest run that did not fail the gate. A damaged one is an error, never passed over."""
    for path in sorted((p for f in folders for p in _numbered(f)), key=_number, reverse=True):
        run = saved_run.read(path)
        if not run.failed_gate:
            return _baseline(run, automatic=True)
    raise UsageError(
        f"{folders[0]} holds no run that can be a baseline; save one with --benchmark-save=NAME"
    )


def recent(folders: list[Path], last: Path | None = None) -> list[Path]:
    """A few saved runs, oldest first, ending with `last` or else with the newest."""
    saved = sorted((path for folder in folders for path in _numbered(folder)), key=_number)
    last = last or (saved[-1] if saved else None)
    return [] if last is None else [*reversed([*islice(_earlier_paths(last), _HISTORY_RUNS)]), last]


def _baseline(run: SavedRun, automatic: bool) -> Baseline:
    if not run.rows:
        raise UsageError(f"{run.path} has no rows to compare with; save a run that has some")
    history = list(islice(_earlier_runs(run.path), _HISTORY_RUNS))
    older = {name: row for past in reversed(history) for name, row in past.rows.items()}
    older = {name: row for name, row in older.items() if automatic and name not in run.rows}
    drift = noise.drift([past.rows for past in (run, *history)])
    return Baseline(run.path.name, run.rows | (_kept_rows(run) if automatic else {}), drift, older)


def _kept_rows(run: SavedRun) -> dict[str, SavedRow]:
    """The baselines of rows that a gated run left out, or was unsure of."""
    paths = (run.path.with_name(source) for source in set(run.kept.values()) if source)
    runs = {path.name: saved_run.read(path).rows for path in paths if path.exists()}
    found = ((name, runs.get(source, {}).get(name)) for name, source in run.kept.items())
    return {name: row for name, row in found if row is not None}


def _earlier_paths(path: Path) -> Iterator[Path]:
    """Newest first, for as long as reading them stays quick."""
    room = _HISTORY_BYTES
    siblings = _numbered(path.parent) if _NUMBERED.fullmatch(path.name) else []
    for earlier in reversed([p for p in siblings if _number(p) < _number(path)]):
        room -= earlier.stat().st_size
        if room < 0:
            return
        yield earlier


def _earlier_runs(path: Path) -> Iterator[SavedRun]:
    """They only refine the noise, so one that cannot be read is left out."""
    for earlier in _earlier_paths(path):
        try:
            run = saved_run.read(earlier)
        except UsageError:
            continue
        if not run.failed_gate:
            yield run


def _numbered(folder: Path) -> list[Path]:
    runs = (path for path in folder.glob("*.json") if _NUMBERED.fullmatch(path.name))
    return sorted(runs, key=_number)


def _number(path: Path) -> int:
    return int(path.name.partition("_")[0])


def _is_called(path: Path, wanted: str) -> bool:
    if wanted.isdecimal():
        return _number(path) == int(wanted)
    if path.stem.partition("_")[2] == wanted:
        return True
    return bool(wanted) and not Path(wanted).is_absolute() and path.match(wanted.rstrip("*") + "*")
