"""The one module that touches pytest-benchmark's private names."""

from __future__ import annotations

import copy
import cProfile
import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import pytest
from _pytest.terminal import TerminalReporter

from kernbench.plugin.hooks import ARGUMENTS
from kernbench.results import record as records
from kernbench.results.strict_json import plain
from kernbench.settings import Settings

_KEY = "kernbench"
_DEFAULT_MAX_TIME = 1.0
_AUTOMATIC_CPROFILE_CALLS = 10
Groups = list[tuple[str | None, list[dict[str, Any]]]]


@dataclass(frozen=True)
class Row:
    suffix: str
    params: dict[str, Any]
    record: dict[str, Any]
    samples: Sequence[float]
    calls_per_sample: int
    profile: cProfile.Profile | None


class Bridge:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._session: Any = config._benchmarksession  # type: ignore[attr-defined]
        self._rows: WeakKeyDictionary[pytest.Item, list[Any]] = WeakKeyDictionary()
        self.environments: dict[str, dict[str, Any]] = {}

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

    def saved_rows(self) -> dict[str, dict[str, Any]]:
        """The rows that `--benchmark-compare` loaded, by full name; the latest run wins."""
        runs = (self._session.compared_mapping or {}).values()
        return {name: row for run in runs for name, row in run.items()}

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

    def _stats(self, benchmark: Any, row: Row) -> Any:
        fixture = copy.copy(benchmark)
        fixture.name += row.suffix
        fixture.fullname += row.suffix
        fixture.group = benchmark.group or row.record["case"]
        fixture.params = plain(row.params)
        fixture.extra_info = plain({**benchmark.extra_info, _KEY: row.record})
        fixture._timer, fixture._disable_gc = row.record["timer"], True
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


def _only(groups: Groups, ours: bool) -> Groups:
    kept = ((name, [r for r in rows if (_KEY in r["extra_info"]) == ours]) for name, rows in groups)
    return [(name, rows) for name, rows in kept if rows]
