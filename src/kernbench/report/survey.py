"""What one or more runs add up to, for a report in any format."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Any

from kernbench.errors import UsageError
from kernbench.report import entries, standings, verdict_views
from kernbench.report.entries import PLAIN_ENVIRONMENT, Entry
from kernbench.report.standings import Standing
from kernbench.results import judge, noise, saved_run
from kernbench.results.saved_run import SavedRun
from kernbench.results.storage import Baseline
from kernbench.results.strict_json import plain
from kernbench.results.verdicts import NEW, SLOWER, Conclusion, Policy, Verdict

_MOST_FAILURES = 20
_OUT_OF_ORDER = (
    "The runs are taken in the order given, oldest first, which is not the order of their dates."
)


@dataclass(frozen=True)
class Run:
    label: str
    date: str
    commit: str
    saved: SavedRun = field(repr=False)
    entries: list[Entry] = field(repr=False)
    environments: dict[str, dict[str, str]] = field(repr=False)
    failures: dict[str, str] = field(repr=False)
    """Why each test that failed without a time did."""

    @classmethod
    def read(cls, path: Path, label: str | None = None) -> Run:
        run = cls.of(saved_run.load(path, with_samples=True), path)
        return replace(run, label=label or run.label)

    @classmethod
    def of(cls, content: dict[str, Any], path: Path) -> Run:
        saved = saved_run.from_content(content, path)
        with saved_run.blaming(path):
            listed = list(entries.of_run(content["benchmarks"], saved.rows))
            ours, machine = content.get("kernbench") or {}, content.get("machine_info") or {}
            found = {**(ours.get("environments") or {}), PLAIN_ENVIRONMENT: _machine(machine)}
            failures = {str(test): str(why) for test, why in ours.get("failures", {}).items()}
            described = {key: _flattened(facts) for key, facts in found.items()}
            commit = _commit(content.get("commit_info") or {})
        date = str(content.get("datetime") or "")
        return cls(path.name, date, commit, saved, listed, described, failures)


@dataclass(frozen=True)
class Survey:
    runs: Sequence[Run]
    entries: list[Entry]
    conclusion: Conclusion
    """Without the rows that there was nothing to say about."""
    standings: list[Standing]
    failures: list[str]
    notes: list[str]

    @property
    def headline(self) -> str:
        counted = verdict_views.tally(self.conclusion)
        if not counted:
            return "Nothing was compared: no row has a baseline in an earlier run."
        against = f"Against {self.conclusion.baseline}" if self.conclusion.baseline else "Rows"
        return f"{against}: {counted}."

    @property
    def environments(self) -> list[dict[str, str]]:
        """The different ones behind the entries. One that merely has fewer facts is left out."""
        keys = dict.fromkeys((entry.run, entry.environment) for entry in self.entries)
        found = [self.runs[run].environments[key] for run, key in keys]
        distinct = [facts for index, facts in enumerate(found) if facts not in found[:index]]
        return [f for f in distinct if not any(f.items() < other.items() for other in distinct)]


def of(runs: Sequence[Run], policy: Policy, gate: Conclusion | None = None) -> Survey:
    """Each test is shown as the last of `runs` that has it, and judged by the runs before that."""
    if not (runs[-1].entries or runs[-1].failures):
        raise UsageError(f"{runs[-1].label} has no rows to report; give a run that has some")
    latest = {
        test: index
        for index, run in enumerate(runs)
        for test in (*(entry.test for entry in run.entries), *run.failures)
    }
    shown: list[Entry] = []
    failures: list[str] = []
    for index, run in enumerate(runs):
        for entry in run.entries:
            if latest[entry.test] == index:
                entry.run, entry.history = index, _history(entry, runs[: index + 1])
                shown.append(entry)
        failures += (
            f"{test} failed, and has no time: {why}"
            for test, why in run.failures.items()
            if latest[test] == index
        )
    if len(failures) > _MOST_FAILURES:
        failures[_MOST_FAILURES:] = [f"{len(failures) - _MOST_FAILURES:,} more tests failed."]
    conclusion = gate or _judged(shown, runs, policy)
    notes = [*_caveats(runs), *verdict_views.resolution(conclusion)]
    if gate:
        notes += [f"The gate cannot judge: {obstacle}." for obstacle in gate.obstacles]
    return Survey(runs, shown, conclusion, standings.of(shown), failures, notes)


def _caveats(runs: Sequence[Run]) -> Iterator[str]:
    dates = []
    for run in runs:
        with suppress(ValueError):
            date = datetime.fromisoformat(run.date)
            dates.append(date if date.tzinfo else date.replace(tzinfo=UTC))
    if dates != sorted(dates):
        yield _OUT_OF_ORDER
    if failed := [run.label for run in runs[:-1] if run.saved.failed_gate]:
        yield f"Runs that failed the gate are no baseline: {', '.join(failed)}."


def _history(entry: Entry, runs: Sequence[Run]) -> list[tuple[int, float]]:
    method = runs[-1].saved.rows[entry.name].readings[entry.clock].method
    rows = ((index, run.saved.rows.get(entry.name)) for index, run in enumerate(runs))
    readings = ((index, row.readings.get(entry.clock)) for index, row in rows if row)
    return [(index, r.seconds) for index, r in readings if r and r.method == method]


def _judged(shown: list[Entry], runs: Sequence[Run], policy: Policy) -> Conclusion:
    verdicts: list[Verdict] = []
    labels: dict[str, None] = {}
    for index, group in groupby(shown, lambda entry: entry.run):
        baseline, sources = _baseline(runs[:index])
        listed = list(group)
        used = dict.fromkeys(sources[entry.name] for entry in listed if entry.name in sources)
        labels |= used
        for entry in listed:
            found = judge.row(runs[index].saved.rows[entry.name], baseline, policy)
            if entry.failed_gate and all(verdict.verdict != SLOWER for verdict in found):
                note = "it failed the gate when it ran"
                found = [Verdict(entry.name, SLOWER, entry.clock, new=entry.time, note=note)]
            # A row is new only beside others that are not.
            verdicts += [verdict for verdict in found if used or verdict.verdict != NEW]
    return Conclusion(", ".join(labels), verdicts, policy)


def _baseline(earlier: Sequence[Run]) -> tuple[Baseline, dict[str, str]]:
    """As the gate would choose it, and the label of each row's run."""
    passed = [run for run in earlier if not run.saved.failed_gate]
    chosen: dict[str, Run] = {}
    for run in passed:
        chosen |= {n: run for n in run.saved.rows if n not in run.saved.kept or n not in chosen}
    rows = {name: run.saved.rows[name] for name, run in chosen.items()}
    drift = noise.drift([run.saved.rows for run in reversed(passed)])
    return Baseline("", rows, drift, {}), {name: run.label for name, run in chosen.items()}


def _machine(info: dict[str, Any]) -> dict[str, Any]:
    system = " ".join(str(info[key]) for key in ("system", "release") if info.get(key))
    return {
        "hardware": saved_run.processor_of(info),
        "system": system,
        "python": info.get("python_version"),
    }


def _flattened(facts: dict[str, Any]) -> dict[str, str]:
    facts = plain(facts)
    facts |= facts.pop("versions", {})
    if isinstance(tf32 := facts.pop("tf32", None), dict):
        facts["TF32"] = ", ".join(name for name, on in tf32.items() if on) or "off"
    return {key.replace("_", " "): str(value) for key, value in facts.items() if value}


def _commit(info: dict[str, Any]) -> str:
    if info.get("id") in (None, "unversioned", "unknown"):
        return ""
    return str(info["id"])[:10] + (" with changes" if info.get("dirty") else "")
