"""`--kernbench-report`: a report of this run, after the runs saved before it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import pytest

from kernbench.errors import UsageError
from kernbench.plugin import choices
from kernbench.plugin.bridge import Bridge
from kernbench.plugin.hooks import WITHHELD
from kernbench.plugin.options import PREFIX
from kernbench.report import report_files, survey
from kernbench.report.survey import Run
from kernbench.results import storage
from kernbench.results.verdicts import Conclusion


class ReportOption:
    def __init__(self, config: pytest.Config, bridge: Bridge) -> None:
        self._bridge = bridge
        self.destinations = choices.paths(config, "report")
        report_files.check_destinations(self.destinations)
        if reason := bridge.why_not_timing:
            raise UsageError(f"{PREFIX}report has nothing to show under {reason}; leave one out")
        self._policy = choices.policy(config)
        # Now, before this run is among them.
        self._earlier = _read_earlier(_earlier_paths(config, bridge))

    def write(self, gate: Conclusion | None, failures: dict[str, str]) -> None:
        current = replace(Run.of(self._bridge.as_saved(), Path("this run")), failures=failures)
        if not (current.entries or current.failures):
            raise UsageError(f"{PREFIX}report has nothing to show: no benchmark finished")
        found = survey.of([*self._earlier, current], self._policy, gate)
        report_files.write(found, self.destinations)


def _read_earlier(paths: list[Path]) -> list[Run]:
    """A damaged baseline is an error. Runs before it only add history, and may be left out."""
    runs: list[Run] = []
    for path in reversed(paths):
        try:
            # Earlier runs give baselines and history, and no rows of their own.
            runs.insert(0, replace(Run.read(path), entries=[], failures={}))
        except UsageError:
            if all(run.saved.failed_gate for run in runs):
                raise
    return runs


def _earlier_paths(config: pytest.Config, bridge: Bridge) -> list[Path]:
    """They end with the run that `--benchmark-compare` names, if it names one."""
    named = config.stash[WITHHELD].get("benchmark_compare") or config.getoption("benchmark_compare")
    try:
        folders = bridge.storage_folders
    except UsageError:
        return []
    return storage.recent(folders, storage.find(named, folders) if isinstance(named, str) else None)
