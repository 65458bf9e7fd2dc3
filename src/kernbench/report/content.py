"""What one or more runs add up to, for a report in any format."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby

from kernbench.errors import UsageError
from kernbench.regression import judge, noise
from kernbench.regression.baseline import Baseline
from kernbench.regression.verdicts import NEW, SLOWER, Conclusion, Policy, Verdict
from kernbench.report import rows, verdict_views, winners
from kernbench.report.rows import ReportRow
from kernbench.report.winners import Winner
from kernbench.results.row import FailedRow, Row
from kernbench.results.saved_run import SavedRun

_MOST_FAILURES = 20
_OUT_OF_ORDER = (
    "The runs are taken in the order given, oldest first, which is not the order of their dates."
)


@dataclass(frozen=True)
class Report:
    runs: Sequence[SavedRun]
    rows: list[ReportRow]
    failed_rows: list[tuple[int, FailedRow]]
    """Each with its run's place. A test that failed as a whole has one too."""
    conclusion: Conclusion
    """Without the rows that there was nothing to say about."""
    winners: list[Winner]
    failures: list[str]
    notes: list[str]
    is_history: bool = False
    """Whether a spreadsheet gets the rows of every run, and not only each test's latest."""

    @property
    def exported_rows(self) -> list[ReportRow]:
        if not self.is_history:
            return self.rows
        return [row for index, run in enumerate(self.runs) for row in rows.of_run(run, index)]

    @property
    def headline(self) -> str:
        counted = verdict_views.tally(self.conclusion)
        if not counted:
            return "Nothing was compared: no row has a baseline in an earlier run."
        against = f"Against {self.conclusion.baseline}" if self.conclusion.baseline else "Rows"
        return f"{against}: {counted}."

    @property
    def environments(self) -> list[dict[str, str]]:
        """The different ones behind the rows. One that merely has fewer facts is left out."""
        distinct = list(
            {(*row.environment.items(),): row.environment for row in self.rows}.values()
        )
        return [f for f in distinct if not any(f.items() < other.items() for other in distinct)]


def of(
    runs: Sequence[SavedRun], policy: Policy, gate: Conclusion | None = None, first_shown: int = 0
) -> Report:
    """Each test is shown as the last of `runs` that has it, and judged by the runs before that.

    The runs before `first_shown` give baselines and history, and no rows of their own.
    """
    if not (runs[-1].rows or runs[-1].failures):
        raise UsageError(f"{runs[-1].label} has no rows to report; give a run that has some")
    own = list(enumerate(runs))[first_shown:]
    latest = {
        test: index
        for index, run in own
        for test in (*(row.test for row in run.rows.values()), *run.failures)
    }
    shown = [
        r for index, run in own for r in rows.of_run(run, index) if latest[r.row.test] == index
    ]
    for row in shown:
        row.history = _history(row.row, runs[: row.run + 1])
    failed_rows = [
        (index, row)
        for index, run in own
        for row in run.failed_rows.values()
        if latest.get(row.test, index) == index
    ]
    failed_tests = [
        (index, FailedRow(test, run.statuses.get(test, ""), why, test, "", "", "", ""))
        for index, run in own
        for test, why in run.failures.items()
        if latest[test] == index
    ]
    failures = [f"{row.test} failed, and has no time: {row.cause}" for _, row in failed_tests]
    if len(failures) > _MOST_FAILURES:
        failures[_MOST_FAILURES:] = [f"{len(failures) - _MOST_FAILURES:,} more tests failed."]
    conclusion = gate or _judged(shown, failed_rows, runs, policy)
    notes = [*_caveats(runs), *verdict_views.resolution(conclusion)]
    if gate:
        notes += [f"The gate cannot judge: {obstacle}." for obstacle in gate.obstacles]
    return Report(
        runs,
        shown,
        failed_rows + [each for each in failed_tests if each[1].status],
        conclusion,
        winners.of(shown),
        failures,
        notes,
    )


def _caveats(runs: Sequence[SavedRun]) -> Iterator[str]:
    dates = []
    for run in runs:
        with suppress(ValueError):
            date = datetime.fromisoformat(run.date)
            dates.append(date if date.tzinfo else date.replace(tzinfo=UTC))
    if dates != sorted(dates):
        yield _OUT_OF_ORDER
    if cut_short := [run.label for run in runs if run.is_incomplete]:
        yield f"These runs were cut short, and are incomplete: {', '.join(cut_short)}."
    if failed := [run.label for run in runs[:-1] if run.failed_gate]:
        yield f"Runs that failed the gate are no baseline: {', '.join(failed)}."


def _history(row: Row, runs: Sequence[SavedRun]) -> list[tuple[int, float]]:
    found = ((index, run.rows.get(row.name)) for index, run in enumerate(runs))
    return [
        (index, then.readings[row.clock].seconds)
        for index, then in found
        if then and not then.differences(row, row.clock)
    ]


def _judged(
    shown: list[ReportRow],
    failed_rows: list[tuple[int, FailedRow]],
    runs: Sequence[SavedRun],
    policy: Policy,
) -> Conclusion:
    verdicts: list[Verdict] = []
    labels: dict[str, None] = {}
    changes: dict[str, None] = {}
    for index, group in groupby(shown, lambda row: row.run):
        baseline, sources = _baseline(runs[:index])
        listed = [each.row for each in group]
        failed = [row for run, row in failed_rows if run == index]
        names = [row.name for row in listed] + [row.name for row in failed]
        used = dict.fromkeys(sources[name] for name in names if name in sources)
        labels |= used
        changes |= dict.fromkeys(judge.version_changes(listed, baseline))
        verdicts += [verdict for row in failed for verdict in judge.failed_row(row, baseline)]
        for row in listed:
            found = judge.row(row, baseline, policy)
            if row.failed_gate and all(verdict.verdict != SLOWER for verdict in found):
                note = "it failed the gate when it ran"
                found = [Verdict(row.name, SLOWER, row.clock, new=row.record.time, note=note)]
            # A row is new only beside others that are not.
            verdicts += [verdict for verdict in found if used or verdict.verdict != NEW]
    return Conclusion(", ".join(labels), verdicts, policy, changes=tuple(changes))


def _baseline(earlier: Sequence[SavedRun]) -> tuple[Baseline, dict[str, str]]:
    """As the gate would choose it, and the label of each row's run."""
    passed = [run for run in earlier if not run.failed_gate]
    chosen: dict[str, SavedRun] = {}
    for run in passed:
        chosen |= {n: run for n in run.rows if n not in run.kept or n not in chosen}
    kept = {name: run.rows[name] for name, run in chosen.items()}
    drift = noise.drift([run.rows for run in reversed(passed)])
    lost = (passed[-1].failures, passed[-1].is_incomplete) if passed else ({}, False)
    return Baseline("", kept, drift, {}, *lost), {name: run.label for name, run in chosen.items()}
