"""The one module that touches pytest-benchmark's private names."""

from __future__ import annotations

import copy
import cProfile
import io
import itertools
import json
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import pytest
from _pytest.terminal import TerminalReporter
from pytest_benchmark.stats import Metadata
from pytest_benchmark.storage.file import FileStorage
from pytest_benchmark.utils import safe_dumps

from kernbench import files
from kernbench.errors import UsageError
from kernbench.plugin.hooks import ARGUMENTS, WITHHELD
from kernbench.results import record as records
from kernbench.results import saved_run
from kernbench.results.saved_run import SavedRow
from kernbench.results.strict_json import plain
from kernbench.settings import Settings

_KEY = "kernbench"
_PROCESSOR = saved_run.PROCESSOR_KEY
_DEFAULT_MAX_TIME = 1.0
_AUTOMATIC_CPROFILE_CALLS = 10
Groups = list[tuple[str | None, list[dict[str, Any]]]]


@dataclass(frozen=True)
class Row:
    suffix: str
    params: dict[str, Any]
    record: records.Record
    samples: Sequence[float]
    calls_per_sample: int
    profile: cProfile.Profile | None


class Bridge:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._session: Any = config._benchmarksession  # type: ignore[attr-defined]
        self._rows: WeakKeyDictionary[pytest.Item, list[Any]] = WeakKeyDictionary()
        self.environments: dict[str, dict[str, Any]] = {}
        self._session.save_json = self._save_json
        if isinstance(self._session.storage, FileStorage):
            self._session.storage.save = self._save_numbered

    @staticmethod
    def is_available(config: pytest.Config) -> bool:
        return hasattr(config, "_benchmarksession")

    def settings_for(self, benchmark: Any, base: Settings) -> Settings:
        """Ours, with what pytest-benchmark's options and marker say for this test."""
        asked = benchmark._max_time != _DEFAULT_MAX_TIME or self._typed("--benchmark-max-time")
        loops = benchmark.cprofile_loops or _AUTOMATIC_CPROFILE_CALLS
        return replace(
            base,
            timed=not benchmark.disabled,
            min_rounds=benchmark._min_rounds,
            max_time=benchmark._max_time if asked else None,
            cprofile_calls=loops if benchmark.cprofile else 0,
        )

    def mark_used(self, benchmark: Any) -> None:
        benchmark._mode = benchmark._mode or "kernbench(...)"

    def divert(self, benchmark: Any, time: Callable[..., Any]) -> None:
        """Send a plain `benchmark(fn, ...)` to `time`. `pedantic` then only runs its function."""
        benchmark._raw, benchmark.disabled = time, True

    def add_rows(self, item: pytest.Item, benchmark: Any, rows: list[Row]) -> None:
        made = [self._stats(benchmark, row) for row in rows]
        self._rows.setdefault(item, []).extend(made)
        # In one step, so that Ctrl-C leaves all of a call's rows, complete, or none.
        self._session.benchmarks.extend(made)

    def drop_rows(self, item: pytest.Item) -> None:
        if dropped := {id(stats) for stats in self._rows.pop(item, ())}:
            kept = self._session.benchmarks
            kept[:] = [stats for stats in kept if id(stats) not in dropped]

    def finished_rows(self) -> list[tuple[str, dict[str, Any]]]:
        """The full name and record of each of our rows."""
        rows = self._session.benchmarks
        return [(s.fullname, s.extra_info[_KEY]) for s in rows if _KEY in s.extra_info]

    def as_saved(self) -> dict[str, Any]:
        """The run so far, as `--benchmark-json` would write it."""
        config, rows = self._config, [stats for stats in self._session.benchmarks if stats]
        run = config.hook.pytest_benchmark_generate_json(
            config=config,
            benchmarks=rows,
            include_data=True,
            machine_info=self._session.get_machine_info(),
            commit_info=config.hook.pytest_benchmark_generate_commit_info(config=config),
        )
        self.pytest_benchmark_update_json(run)
        saved: dict[str, Any] = json.loads(safe_dumps(run))
        return saved

    def comparable(self, benchmark: Any, row: Row) -> SavedRow:
        return self._comparable(self._stats(benchmark, replace(row, profile=None)))

    def comparable_rows(
        self, item: pytest.Item | None = None, plain_too: bool = True
    ) -> list[SavedRow]:
        """One test's rows, or all, as they will read once saved."""
        rows = self._session.benchmarks
        if item is not None:
            plain_row = item.funcargs["benchmark"].stats if plain_too else None  # type: ignore[attr-defined]
            rows = [*self._rows.get(item, ()), plain_row]
        return [self._comparable(stats) for stats in rows if stats and not stats.has_error]

    @property
    def storage_folders(self) -> list[Path]:
        storage = self._session.storage
        if not isinstance(storage, FileStorage):
            raise UsageError("the gate reads runs from files; use a folder as --benchmark-storage")
        return [storage.path / self._session.machine_id, storage.path]

    @property
    def why_not_timing(self) -> str | None:
        option = self._config.getoption
        if option("benchmark_disable") and not option("benchmark_enable"):
            return "--benchmark-disable"
        only = self._session.only or self._config.stash[WITHHELD].get("benchmark_only")
        return "--benchmark-skip" if self._session.skip and not only else None

    def time_in_this_worker(self, only: bool) -> bool:
        """Undo pytest-benchmark's retreat under xdist. The controller saves and compares."""
        session = self._session
        if self.why_not_timing:
            return False
        session.disabled = session.xdist_warning = session.skip = False
        session.only, session.compared_mapping = only, {}
        session.save = session.autosave = session.json = session.compare_fail = None
        return True

    def pack_rows(self) -> str | None:
        """Hand over this worker's rows so far."""
        session = self._session
        cprofile = session.cprofile_sort_by, session.cprofile_top
        rows = [s.as_dict(cprofile=cprofile) for s in session.benchmarks if s and not s.has_error]
        session.benchmarks.clear()
        for row in rows:
            if _KEY not in row["extra_info"]:
                # Workers may be other hosts than the one that machine_info describes.
                row["extra_info"] = {**row["extra_info"], _PROCESSOR: self._processor}
        return safe_dumps([rows, self.environments]) if rows else None

    def unpack_rows(self, packed: str) -> None:
        rows, environments = json.loads(packed)
        self.environments |= environments
        self._session.benchmarks.extend(map(_ShippedStats, rows))

    def mark_run(
        self, output_json: dict[str, Any], marks: dict[str, Any], slower: Container[str]
    ) -> None:
        output_json.setdefault(_KEY, {"format": records.FORMAT, "environments": {}}).update(marks)
        for row in output_json["benchmarks"]:
            if row["fullname"] in slower:
                row["extra_info"] = {**row["extra_info"], "kernbench_verdict": "slower"}

    def saved_rows(self) -> dict[str, dict[str, Any]]:
        """The rows that `--benchmark-compare` loaded, by full name; the latest run wins."""
        runs = (self._session.compared_mapping or {}).values()
        return {name: row for run in runs for name, row in run.items()}

    @property
    def will_be_compared(self) -> bool:
        """Whether this run's times will be set against another run's."""
        names = ("benchmark_save", "benchmark_autosave", "benchmark_compare", "kernbench_gate")
        return any(map(self._config.getoption, names))

    @property
    def is_quiet(self) -> bool:
        return bool(self._session.quiet)

    @property
    def wants_own_table(self) -> bool:
        asked = self._config.getoption("benchmark_columns") or self._typed("--benchmark-group-by")
        return bool(asked or self._session.group_by != "group")

    @property
    def lacks_run_to_compare(self) -> bool:
        return bool(self._session.compare_fail and not self._session.compared_mapping)

    def take_regressions(self) -> list[tuple[str, str]]:
        """Left in place, they end the run with a traceback."""
        found = list(self._session.performance_regressions)
        self._session.performance_regressions.clear()
        return found

    def withdraw_from_table(self, reporter: TerminalReporter) -> None:
        """Take our rows out of pytest-benchmark's table, keeping their histograms and profiles."""
        session = self._session
        ours, theirs = (_only(session.groups or [], wanted) for wanted in (True, False))
        session.groups = ours
        if session.histogram:
            session.display(TerminalReporter(self._config, io.StringIO()))
        if not self.is_quiet:
            session.display_cprofile(reporter)
        session.groups = theirs

    @pytest.hookimpl(optionalhook=True)
    def pytest_benchmark_update_json(self, output_json: dict[str, Any]) -> None:
        used = {record["environment"] for _, record in self.finished_rows()}
        if used:
            table = {key: value for key, value in self.environments.items() if key in used}
            output_json[_KEY] = {"format": records.FORMAT, "environments": table}

    @cached_property
    def _processor(self) -> str | None:
        return saved_run.processor_of(self._session.get_machine_info())

    def _comparable(self, stats: Any) -> SavedRow:
        figures = {name: getattr(stats.stats, name) for name in saved_run.STATS}
        entry = stats.as_dict(stats=False) | {"stats": figures}
        named = _KEY in stats.extra_info or _PROCESSOR in stats.extra_info
        return saved_run.parse_row(entry, self.environments, None if named else self._processor)

    def _save_json(self, output_json: dict[str, Any]) -> None:
        """pytest-benchmark empties the file first, so a kill would lose the earlier run too."""
        files.write_whole(Path(self._session.json), _encoded(output_json))
        self._session.logger.info(f"Wrote benchmark data in: {self._session.json}")

    def _save_numbered(self, output_json: dict[str, Any], name: str) -> None:
        storage, content = self._session.storage, _encoded(output_json)
        for number in itertools.count(int(storage._next_num)):
            path = storage.get(f"{number:04}_{name}.json")
            with suppress(FileExistsError):
                files.write_whole(path, content, replace=False)
                break
        self._session.logger.info(f"Saved benchmark data in: {path}")

    def _stats(self, benchmark: Any, row: Row) -> Any:
        fixture = copy.copy(benchmark)
        fixture.name += row.suffix
        fixture.fullname += row.suffix
        fixture.group = benchmark.group or row.record.case
        fixture.params = plain(row.params)
        fixture.extra_info = plain({**benchmark.extra_info, _KEY: row.record.as_json()})
        fixture._timer, fixture._disable_gc = row.record.timer, True
        fixture._add_stats = lambda _: None
        stats = fixture._make_stats(row.calls_per_sample)
        for seconds in row.samples:
            stats.stats.update(seconds)
        if row.profile is not None:
            fixture._save_cprofile(row.profile)
        return stats

    def _typed(self, option: str) -> bool:
        arguments = self._config.stash.get(ARGUMENTS, self._config.invocation_params.args)
        return any(str(argument).partition("=")[0] == option for argument in arguments)


class _ShippedStats(Metadata):  # type: ignore[misc]
    """A row that an xdist worker measured."""

    def __init__(self, row: dict[str, Any]) -> None:
        fixture = SimpleNamespace(**row, cprofile_stats=None, has_error=False)
        super().__init__(fixture, row["stats"]["iterations"], row["options"])
        self.stats.data = row["stats"]["data"]
        self._profile = {"cprofile": row["cprofile"]} if "cprofile" in row else {}

    def as_dict(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return {**super().as_dict(*args, **kwargs), **self._profile}


def _encoded(output_json: dict[str, Any]) -> bytes:
    text: str = safe_dumps(output_json, ensure_ascii=True, indent=4)
    return text.encode()


def _only(groups: Groups, ours: bool) -> Groups:
    kept = ((name, [r for r in rows if (_KEY in r["extra_info"]) == ours]) for name, rows in groups)
    return [(name, rows) for name, rows in kept if rows]
