"""The one module that touches pytest-benchmark's private names."""

from __future__ import annotations

import copy
import cProfile
import io
import json
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import pytest
from _pytest.terminal import TerminalReporter
from pytest_benchmark.stats import Metadata
from pytest_benchmark.storage.file import FileStorage
from pytest_benchmark.utils import safe_dumps

from kernbench.config.settings import Settings
from kernbench.engine.result import Result, python_profiles, rows_of
from kernbench.errors import UsageError
from kernbench.plugin.keeping import Destination, first_few
from kernbench.plugin.options import is_timing_disabled
from kernbench.plugin.stash_keys import ARGUMENTS, OPTIONS, WITHHELD
from kernbench.results import row_json, saved_run, saving
from kernbench.results.row import PLAIN_ENVIRONMENT, STATS, FailedRow, Row
from kernbench.results.row_json import KEY, PROCESSOR_KEY, VERDICT_KEY
from kernbench.support.strict_json import plain, shortened

_DEFAULT_MAX_TIME = 1.0
_AUTOMATIC_CPROFILE_CALLS = 10
Groups = list[tuple[str | None, list[dict[str, Any]]]]


class Bridge:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._session: Any = config._benchmarksession  # type: ignore[attr-defined]
        self._rows: WeakKeyDictionary[pytest.Item, list[Any]] = WeakKeyDictionary()
        self._failed_rows: dict[str, list[FailedRow]] = {}
        self._environments: dict[str, Mapping[str, Any]] = {}
        self._journalled = 0
        self.complaints: list[str] = []
        """About the files that could not be saved."""
        session = self._session
        # Asking for the machine's description takes a second.
        session.get_machine_info = cache(session.get_machine_info)
        self.destinations: list[Destination] = []
        if session.json:
            file = Destination(Path(session.json).absolute(), None, has_samples=True)
            self.destinations.append(file)
            session.save_json = partial(self._save, file, "Wrote")
        if (name := session.save or session.autosave) and isinstance(session.storage, FileStorage):
            folder = Destination(self.storage_folders[0], name, session.save_data)
            self.destinations.append(folder)
            session.storage.save = lambda run, _: self._save(folder, "Saved", run)

    @staticmethod
    def is_available(config: pytest.Config) -> bool:
        return hasattr(config, "_benchmarksession")

    def settings_for(self, benchmark: Any, base: Settings) -> Settings:
        """Ours, with what pytest-benchmark's options and marker say for this test."""
        asked = benchmark._max_time != _DEFAULT_MAX_TIME or self._typed("--benchmark-max-time")
        compared = ("benchmark_save", "benchmark_autosave", "benchmark_compare")
        gated = self._config.stash[OPTIONS].get("gate")
        loops = benchmark.cprofile_loops or _AUTOMATIC_CPROFILE_CALLS
        return replace(
            base,
            timed=not benchmark.disabled,
            min_rounds=benchmark._min_rounds,
            max_time=benchmark._max_time if asked else None,
            is_compared=bool(gated or any(map(self._config.getoption, compared))),
            cprofile_calls=loops if benchmark.cprofile else 0,
        )

    def mark_used(self, benchmark: Any) -> None:
        benchmark._mode = getattr(benchmark, "_mode", None) or "kernbench(...)"

    def divert(self, benchmark: Any, time: Callable[..., Any]) -> None:
        """Send a plain `benchmark(fn, ...)` to `time`. `pedantic` then only runs its function."""
        benchmark._raw, benchmark.disabled = time, True

    def add(self, item: pytest.Item, benchmark: Any, result: Result) -> None:
        (rows, failed_rows), profiles = rows_of(result), python_profiles(result)
        made = [self._stats(benchmark, row, profiles.get(row.name)) for row in rows]
        self._environments |= {row.record.environment: row.environment for row in rows}
        self._rows.setdefault(item, []).extend(made)
        if failed_rows:
            self._failed_rows.setdefault(item.nodeid, []).extend(failed_rows)
        # In one step, so that Ctrl-C leaves all of a call's rows, complete, or none.
        self._session.benchmarks.extend(made)

    def add_counts(self, item: pytest.Item, found: Mapping[str, Mapping[str, Any] | str]) -> None:
        """By the name of the row: its counts, or why it has none."""
        for stats in self._rows.get(item, ()):
            if isinstance(counts := found.get(stats.fullname), str):
                stats.extra_info[KEY]["warnings"].append(
                    f"not counted, so judged by time: {counts}"
                )
            else:
                stats.extra_info[KEY]["counts"] = counts

    def drop_rows(self, item: pytest.Item) -> None:
        self._failed_rows.pop(item.nodeid, None)
        if dropped := {id(stats) for stats in self._rows.pop(item, ())}:
            kept = self._session.benchmarks
            kept[:] = [stats for stats in kept if id(stats) not in dropped]

    def forget_rows(self) -> None:
        self._session.benchmarks.clear()
        self._failed_rows.clear()

    def prepare_saving(self) -> None:
        """For a moment when there is nothing else to do."""
        if self.destinations:
            self._session.get_machine_info()

    def journal_rows(self, marks: dict[str, Any]) -> None:
        """Add the rows since last time to the files that the run is to be saved in."""
        new = self._session.benchmarks[self._journalled :]
        self._journalled += len(new)
        failed = (row for rows in first_few(self._failed_rows).values() for row in rows)
        our_part = safe_dumps(saving.our_part(self._environments, failed) | marks)
        for destination in self.destinations:
            rows = [
                s.as_dict(include_data=destination.has_samples)
                for s in new
                if s and not s.has_error
            ]
            destination.keep(self._head, list(map(safe_dumps, rows)), our_part)

    def save_without_rows(self, numbered_too: bool) -> None:
        """pytest-benchmark saves nothing then, and an earlier file would pass for this run."""
        wanted = [each for each in self.destinations if numbered_too or each.name is None]
        for destination in () if self._session.benchmarks else wanted:
            run = json.loads(self._head()) | {"benchmarks": []}
            self._config.hook.pytest_benchmark_update_json(
                config=self._config, benchmarks=[], output_json=run
            )
            self._save(destination, "Wrote", run)

    def rows(self, plain_too: bool = True) -> list[Row]:
        """As they will read once saved."""
        return self._parsed(s for s in self._session.benchmarks if plain_too or KEY in s.extra_info)

    def rows_of(self, item: pytest.Item, plain_too: bool = False) -> list[Row]:
        plain_row = item.funcargs["benchmark"].stats if plain_too else None  # type: ignore[attr-defined]
        return self._parsed([*self._rows.get(item, ()), plain_row])

    def failed_rows(self, test: str | None = None) -> list[FailedRow]:
        tests = self._failed_rows if test is None else [test]
        return [row for each in tests for row in self._failed_rows.get(each, ())]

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

    @property
    def storage_folders(self) -> list[Path]:
        storage = self._session.storage
        if not isinstance(storage, FileStorage):
            raise UsageError("the gate reads runs from files; use a folder as --benchmark-storage")
        return [storage.path / self._session.machine_id, storage.path]

    @property
    def why_not_timing(self) -> str | None:
        if is_timing_disabled(self._config):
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
        for row in rows:
            if KEY not in row["extra_info"]:
                # Workers may be other hosts than the one that machine_info describes.
                row["extra_info"] = {**row["extra_info"], PROCESSOR_KEY: self._machine["hardware"]}
        failed_rows = [vars(row) for row in self.failed_rows()]
        self.forget_rows()
        return safe_dumps([rows, failed_rows, self._environments]) if rows else None

    def unpack_rows(self, packed: str) -> None:
        rows, failed_rows, environments = json.loads(packed)
        self._environments |= environments
        for row in map(row_json.parse_failed, failed_rows):
            self._failed_rows.setdefault(row.test, []).append(row)
        self._session.benchmarks.extend(map(_ShippedStats, rows))

    def mark_run(
        self, output_json: dict[str, Any], marks: dict[str, Any], slower: Container[str]
    ) -> None:
        output_json.setdefault(KEY, saving.our_part({}, ())).update(marks)
        for row in output_json["benchmarks"]:
            if row["fullname"] in slower:
                row["extra_info"] = {**row["extra_info"], VERDICT_KEY: "slower"}

    def compared_rows(self) -> dict[str, Row]:
        """The rows that `--benchmark-compare` loaded, by name. The latest run wins."""
        rows: dict[str, Row] = {}
        if not self._session.compared_mapping:
            return rows
        named = [] if self._session.compare is True else [self._session.compare]
        for path, content in self._session.storage.load(*named):
            # Only the gate must refuse a damaged run; here it costs a column.
            with suppress(UsageError):
                if path in self._session.compared_mapping:
                    rows |= saved_run.from_content(content, Path(path)).rows
        return rows

    @property
    def has_rows(self) -> bool:
        return bool(self._session.benchmarks)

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
        ours = (s.extra_info[KEY] for s in self._session.benchmarks if KEY in s.extra_info)
        if used := {record["environment"] for record in ours}:
            environments = {key: facts for key, facts in self._environments.items() if key in used}
            output_json[KEY] = saving.our_part(environments, self.failed_rows())

    @cached_property
    def _machine(self) -> dict[str, Any]:
        return saved_run.machine_of(self._session.get_machine_info())

    def _parsed(self, listed: Iterable[Any]) -> list[Row]:
        return [self._parse(stats) for stats in listed if stats and not stats.has_error]

    def _parse(self, stats: Any) -> Row:
        saved = stats.as_dict(stats=False) | {"stats": {n: getattr(stats.stats, n) for n in STATS}}
        if KEY in stats.extra_info:
            return row_json.parse(saved, self._environments)
        machine = {} if PROCESSOR_KEY in stats.extra_info else self._machine
        return row_json.parse(saved, {PLAIN_ENVIRONMENT: machine})

    def _head(self) -> str:
        config = self._config
        commit_info = config.hook.pytest_benchmark_generate_commit_info(config=config)
        config.hook.pytest_benchmark_update_commit_info(config=config, commit_info=commit_info)
        run = config.hook.pytest_benchmark_generate_json(
            config=config,
            benchmarks=[],
            include_data=False,
            machine_info=self._session.get_machine_info(),
            commit_info=commit_info,
        )
        head: str = safe_dumps({key: value for key, value in run.items() if key != "benchmarks"})
        return head

    def _save(self, destination: Destination, done: str, output_json: dict[str, Any]) -> None:
        """In one step: pytest-benchmark would empty the file first."""
        try:
            path = destination.write(_encoded(output_json))
        except OSError as error:
            self.complaints.append(destination.complaint(error))
        else:
            self._session.logger.info(f"{done} benchmark data in: {path}")

    def _stats(self, benchmark: Any, row: Row, profile: cProfile.Profile | None) -> Any:
        fixture, suffix = copy.copy(benchmark), row.name.removeprefix(row.test)
        fixture.name += suffix
        fixture.fullname += suffix
        fixture.group = benchmark.group or row.group
        fixture.params = {str(key): shortened(value) for key, value in row.params.items()}
        fixture.extra_info = plain({**benchmark.extra_info, KEY: row.record.as_json()})
        fixture._timer, fixture._disable_gc = row.record.timer, True
        fixture._add_stats = lambda _: None
        stats = fixture._make_stats(row.stats["iterations"])
        for seconds in row.stats["data"]:
            stats.stats.update(seconds)
        if profile is not None:
            fixture._save_cprofile(profile)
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
    kept = ((name, [r for r in rows if (KEY in r["extra_info"]) == ours]) for name, rows in groups)
    return [(name, rows) for name, rows in kept if rows]
