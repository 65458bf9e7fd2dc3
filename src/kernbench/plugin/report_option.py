"""`--kernbench-report`: a report of this run, after the runs saved before it."""

from __future__ import annotations

from contextlib import suppress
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
        self._earlier = _earlier_paths(config, bridge)

    def write(self, gate: Conclusion | None) -> None:
        current = Run.of(self._bridge.as_saved(), Path("this run"))
        if not current.entries:
            raise UsageError(f"{PREFIX}report has nothing to show: no benchmark finished")
        tests, runs = {entry.test for entry in current.entries}, []
        for path in self._earlier:
            # They only add history, so one that cannot be read must not cost the report.
            with suppress(UsageError):
                run = Run.read(path)
                runs.append(replace(run, entries=[e for e in run.entries if e.test in tests]))
        report_files.write(survey.of([*runs, current], self._policy, gate), self.destinations)


def _earlier_paths(config: pytest.Config, bridge: Bridge) -> list[Path]:
    """They end with the run that `--benchmark-compare` names, if it names one."""
    named = config.stash[WITHHELD].get("benchmark_compare") or config.getoption("benchmark_compare")
    try:
        folders = bridge.storage_folders
    except UsageError:
        return []
    return storage.recent(folders, storage.find(named, folders) if isinstance(named, str) else None)
