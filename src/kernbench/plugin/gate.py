"""`--kernbench-gate`: a row that is slower than its baseline fails its test."""

from __future__ import annotations

import pickle
from collections.abc import Generator, KeysView
from typing import Any

import pytest

from kernbench.errors import UsageError
from kernbench.plugin import expected_rows
from kernbench.plugin.bridge import Bridge
from kernbench.plugin.options import PREFIX
from kernbench.plugin.stash_keys import BASELINE, OPTIONS, WITHHELD, inherited
from kernbench.regression import baseline as baselines
from kernbench.regression import judge, noise
from kernbench.regression.baseline import Baseline
from kernbench.regression.verdicts import (
    FASTER,
    PASSED,
    SLOWER,
    UNSURE,
    Conclusion,
    Policy,
    Verdict,
)
from kernbench.report import verdict_files
from kernbench.results import storage
from kernbench.results.row import Row

_EXPECTED = "kernbench_expected"


class Gate:
    def __init__(
        self, config: pytest.Config, bridge: Bridge, policy: Policy, failed: KeysView[str]
    ) -> None:
        """`failed` is a live view of the tests that have failed."""
        self._config, self._bridge, self._policy = config, bridge, policy
        self.destinations = config.stash[OPTIONS].get("verdicts", [])
        if (handed := inherited(config)) is not None:
            self._baseline: Baseline = pickle.loads(handed[BASELINE])
        else:
            verdict_files.check_destinations(self.destinations)
            self._baseline = _load(config, bridge)
        self._expected = list(self._baseline.rows)
        self._deselected: set[str] = set()
        self._failed = failed
        self._rows: dict[str, Row] = {}
        self._started = False
        self._conclusion: Conclusion | None = None

    @classmethod
    def from_options(
        cls, config: pytest.Config, bridge: Bridge, failed: KeysView[str]
    ) -> Gate | None:
        values = config.stash[OPTIONS]
        if values.get("gate"):
            return cls(config, bridge, Policy.of(values, PREFIX), failed)
        if values.get("verdicts"):
            raise UsageError(f"{PREFIX}verdicts has nothing to write; add {PREFIX}gate")
        return None

    @property
    def packed_baseline(self) -> bytes:
        """For a worker, which must not take this very run for the latest one."""
        return pickle.dumps(self._baseline)

    def slower(self, row: Row) -> list[Verdict]:
        return [v for v in judge.row(row, self._baseline, self._policy) if v.verdict == SLOWER]

    def is_faster(self, row: Row) -> bool:
        return any(v.verdict == FASTER for v in judge.row(row, self._baseline, self._policy))

    def regressions_of(self, item: pytest.Item) -> list[Verdict]:
        rows, failed = (
            self._bridge.rows_of(item, plain_too=True),
            self._bridge.failed_rows(item.nodeid),
        )
        lost = [verdict for row in failed for verdict in judge.failed_row(row, self._baseline)]
        return lost + [verdict for row in rows for verdict in self.slower(row)]

    def conclusion(self) -> Conclusion | None:
        """None if the run ended before its tests."""
        if self._conclusion is None and self._started:
            rows = self._rows = {row.name: row for row in self._bridge.rows()}
            failed_rows = {row.name: row for row in self._bridge.failed_rows()}
            self._conclusion = judge.run(
                rows, failed_rows, self._failed, self._baseline, self._policy, self._expected
            )
        return self._conclusion

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        self._deselected.update(item.nodeid for item in items)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._expected = expected_rows.among(self._baseline.rows, session, self._deselected)
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput[_EXPECTED] = self._expected

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> None:
        self._started = not self._config.option.collectonly

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, exitstatus: int) -> Generator[None, None, None]:
        if exitstatus == pytest.ExitCode.USAGE_ERROR:
            self._started = False
        yield

    @pytest.hookimpl(optionalhook=True, trylast=True)
    def pytest_benchmark_update_json(self, output_json: dict[str, Any]) -> None:
        """Mark the run, so that a retry does not take it for its baseline."""
        conclusion = self.conclusion()
        if conclusion is None:
            self._bridge.mark_run(output_json, {"gate": "failed"}, ())
            return
        judged = {verdict.name for verdict in conclusion.verdicts}
        unsure = {verdict.name for verdict in conclusion.telling if verdict.verdict == UNSURE}
        old, new = self._baseline.older_rows | self._baseline.rows, self._rows
        unsure -= {n for n in unsure & old.keys() if noise.baseline_ran_slow(old[n], new[n])}
        # If these moved on with the run, steps within the noise could add up unseen.
        left_out = self._baseline.rows.keys() - judged
        kept = {name: row.source for name, row in old.items() if name in unsure or name in left_out}
        marks = {"gate": "passed" if conclusion.status == PASSED else "failed", "kept": kept}
        slower = {verdict.name for verdict in conclusion.verdicts if verdict.verdict == SLOWER}
        self._bridge.mark_run(output_json, marks, slower)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[BASELINE] = self.packed_baseline

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._expected = getattr(node, "workeroutput", {}).get(_EXPECTED, self._expected)


def _load(config: pytest.Config, bridge: Bridge) -> Baseline:
    wanted = config.stash[WITHHELD].get("benchmark_compare")
    if not wanted:
        raise UsageError(f"{PREFIX}gate needs a baseline; add --benchmark-compare[=RUN]")
    if reason := bridge.why_not_timing:
        raise UsageError(f"{PREFIX}gate has nothing to judge under {reason}; leave one of them out")
    if config.stash[WITHHELD].get("benchmark_compare_fail"):
        raise UsageError(
            f"{PREFIX}gate replaces --benchmark-compare-fail; use {PREFIX}threshold for the limit"
        )
    if wanted is True:
        return baselines.latest(bridge.storage_folders)
    return baselines.named(storage.find(wanted, bridge.storage_folders))
