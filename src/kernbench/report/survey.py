"""What one or more runs add up to, for a report in any format."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernbench.errors import UsageError
from kernbench.report import entries, standings
from kernbench.report.entries import PLAIN_ENVIRONMENT, Entry
from kernbench.report.standings import Standing
from kernbench.results import judge, noise, saved_run
from kernbench.results.saved_run import SavedRun
from kernbench.results.storage import Baseline
from kernbench.results.strict_json import plain
from kernbench.results.verdicts import NEW, SLOWER, Conclusion, Policy, Verdict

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

    @classmethod
    def read(cls, path: Path) -> Run:
        return cls.of(saved_run.load(path, with_samples=True), path)

    @classmethod
    def of(cls, content: dict[str, Any], path: Path) -> Run:
        saved = saved_run.from_content(content, path)
        with saved_run.blaming(path):
            listed = list(entries.of_run(content["benchmarks"], saved.rows))
            ours = (content.get("kernbench") or {}).get("environments") or {}
            found = {**ours, PLAIN_ENVIRONMENT: _machine(content.get("machine_info") or {})}
            described = {key: _flattened(facts) for key, facts in found.items()}
            commit = _commit(content.get("commit_info") or {})
        return cls(path.name, str(content.get("datetime") or ""), commit, saved, listed, described)


@dataclass(frozen=True)
class Survey:
    runs: Sequence[Run]
    entries: list[Entry]
    conclusion: Conclusion
    """Without the rows that there was nothing to say about."""
    standings: list[Standing]
    notes: list[str]

    @property
    def headline(self) -> str:
        counts = self.conclusion.counts
        if not counts:
            return "Nothing was compared: no row is in an earlier run."
        counted = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())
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
    latest = {entry.test: index for index, run in enumerate(runs) for entry in run.entries}
    shown: list[Entry] = []
    for index, run in enumerate(runs):
        for entry in run.entries:
            if latest[entry.test] == index:
                entry.run, entry.history = index, _history(entry, runs[: index + 1])
                shown.append(entry)
    if not shown:
        raise UsageError(f"{runs[-1].label} has no rows to report; give a run that has some")
    dates = [run.date for run in runs if run.date]
    notes = [] if dates == sorted(dates) else [_OUT_OF_ORDER]
    if gate:
        notes += [f"The gate cannot judge: {obstacle}." for obstacle in gate.obstacles]
    return Survey(runs, shown, gate or _judged(shown, runs, policy), standings.of(shown), notes)


def _history(entry: Entry, runs: Sequence[Run]) -> list[tuple[int, float]]:
    method = runs[-1].saved.rows[entry.name].readings[entry.clock].method
    rows = ((index, run.saved.rows.get(entry.name)) for index, run in enumerate(runs))
    readings = ((index, row.readings.get(entry.clock)) for index, row in rows if row)
    return [(index, r.seconds) for index, r in readings if r and r.method == method]


def _judged(shown: list[Entry], runs: Sequence[Run], policy: Policy) -> Conclusion:
    baselines = {index: _baseline(runs[:index]) for index in {entry.run for entry in shown}}
    verdicts: list[Verdict] = []
    sources: dict[str, None] = {}
    for entry in shown:
        baseline = baselines[entry.run]
        found = judge.row(runs[entry.run].saved.rows[entry.name], baseline, policy)
        if entry.failed_gate and all(verdict.verdict != SLOWER for verdict in found):
            note = "it failed the gate when it ran"
            found = [Verdict(entry.name, SLOWER, entry.clock, new=entry.time, note=note)]
        elif old := baseline.row(entry.name):
            sources[old.source] = None
        verdicts += found
    if not sources:
        verdicts = [verdict for verdict in verdicts if verdict.verdict != NEW]
    return Conclusion(", ".join(sources), verdicts, policy)


def _baseline(earlier: Sequence[Run]) -> Baseline:
    passed = [run.saved.rows for run in earlier if not run.saved.failed_gate]
    rows = {name: row for run in passed for name, row in run.items()}
    return Baseline("", rows, noise.drift(passed[::-1]), {})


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
