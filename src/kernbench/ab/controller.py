"""The course of `kernbench ab`: one pair of processes for every row, more for the suspects."""

from __future__ import annotations

import random
import sys
from collections.abc import Sequence
from contextlib import suppress

from tqdm import tqdm

from kernbench.ab import turns
from kernbench.ab.binaries import Binaries
from kernbench.ab.evidence import Evidence
from kernbench.ab.pair import SideLost, SideWorker, started
from kernbench.ab.side import Side
from kernbench.regression import paired
from kernbench.regression.verdicts import Conclusion, Policy
from kernbench.timing import choice
from kernbench.timing.timer import NoDeviceWork, TimerUnfit


class Controller:
    def __init__(self, sides: Sequence[Side], policy: Policy, binaries: Binaries) -> None:
        self._sides, self._policy, self._binaries = sides, policy, binaries
        self._rng = random.Random()
        self._rows: dict[str, Evidence] = {}
        self._problems: dict[str, str] = {}

    def conclude(self, baseline: str) -> Conclusion:
        self._run_pair(None, "comparing")
        for pair in range(1, paired.MOST_PAIRS):
            plan: dict[str, list[str]] = {}
            for row in self._rows.values():
                if row.open_clocks():
                    plan.setdefault(row.test, []).append(row.name)
            if not plan:
                break
            self._run_pair(plan, f"fresh processes {pair}")
        found = [verdict for row in self._rows.values() for verdict in row.verdicts()]
        problems = (*self._problems.values(), *self._binaries.problems())
        return Conclusion(baseline, found, self._policy, problems, paired=True)

    def _run_pair(self, plan: dict[str, list[str]] | None, title: str) -> None:
        """`plan` has the rows to time, by test. None is every row of either side."""
        tests = list(plan) if plan else None
        while tests is None or tests:
            with started(self._sides, hash_seed=self._rng.getrandbits(31)) as workers:
                collected = [worker.listen()["tests"] for worker in workers]
                tests = tests or list(dict.fromkeys([*collected[1], *collected[0]]))
                tests = self._run_tests(tests, workers, list(map(set, collected)), plan, title)

    def _run_tests(
        self,
        tests: list[str],
        workers: list[SideWorker],
        collected: list[set[str]],
        plan: dict[str, list[str]] | None,
        title: str,
    ) -> list[str]:
        """Gives the tests that are left for a fresh pair, if one of this pair is lost."""
        queues = [[test for test in tests if test in own] for own in collected]
        following = [dict(zip(q, [*q[1:], None], strict=False)) for q in queues]
        if not sys.stderr.isatty():  # A log gets a line in place of the bar.
            print(f"{title}: {len(tests):,} test(s)", file=sys.stderr, flush=True)
        for done, test in enumerate(tqdm(tests, title, unit="test", leave=False, disable=None), 1):
            present = [(w, n[test]) for w, n in zip(workers, following, strict=True) if test in n]
            for worker, next_test in present:
                worker.tell(do="run", test=test, next=next_test, rows=self._wanted(plan, test))
            try:
                self._run_test(test, [worker for worker, _ in present])
            except SideLost as lost:
                self._give_up(test, lost.side, str(lost))
                return tests[done:]
            self._binaries.note(*(worker.state for worker in workers))
            if any(worker.state.get("is_spoilt") for worker in workers):
                return tests[done:]
        for worker in workers:
            worker.tell(do="stop")
        # Their fixtures may clean up before the processes are killed.
        for worker in workers:
            worker.wait()
        return []

    def _give_up(self, test: str, side: Side, cause: str) -> None:
        """A time of a kernel that is wrong, even afterwards, means nothing."""
        self._rows = {name: row for name, row in self._rows.items() if row.test != test}
        self._problems[test] = f"{test} fails on the {side.name}: {cause}"

    def _wanted(self, plan: dict[str, list[str]] | None, test: str) -> list[str] | None:
        if plan is None:
            return None
        # Calls that came in another order on each side are met one at a time.
        unmet = [name for name in plan[test] if not self._rows[name].timings]
        return unmet[:1] or plan[test]

    def _run_test(self, test: str, workers: list[SideWorker]) -> None:
        for worker in workers:
            worker.listen()
        if all(w.state["event"] == "finished" and not w.state["skipped"] for w in workers):
            self._problems[test] = f"{test} times nothing that ab can time, such as pedantic()"
        while calling := [worker for worker in workers if worker.state["event"] == "call"]:
            for worker in calling:
                for name, description in worker.state["rows"].items():
                    row = self._rows.setdefault(name, Evidence(name, test, self._policy))
                    row.described[worker.side.name] = description
            if len(calling) == 2:
                with suppress(turns.Interrupted):
                    self._time_shared_rows(calling)
            for worker in calling:
                if worker.state["event"] == "call":
                    worker.ask(do="go on")
        for worker in workers:
            # An earlier release's worker has no recorded failures to tell of.
            for name, cause in worker.state.get("failed", {}).items():
                row = self._rows.setdefault(name, Evidence(name, test, self._policy))
                row.failed[worker.side.name] = cause
        for worker in workers:
            if failure := worker.state["failure"]:
                self._give_up(test, worker.side, failure.strip().partition("\n")[0])

    def _time_shared_rows(self, workers: list[SideWorker]) -> None:
        base, head = (worker.state["rows"] for worker in workers)
        for row in (self._rows[name] for name in head if name in base):
            for clock in row.open_clocks():
                self._time_on(clock, row, workers)

    def _time_on(self, clock: str, row: Evidence, workers: list[SideWorker]) -> None:
        """With the first timer that can read the kernel on both sides. The row notes the others."""
        timers = row.device_timers if clock == "device" else ["host"]
        for timer in timers:
            try:
                timing = turns.time_in_turns(workers, row.name, clock, timer, row.limit, self._rng)
            except TimerUnfit as reason:
                row.notes[choice.fallback_note(timers, timer, reason)] = None
                if isinstance(reason, NoDeviceWork):
                    return
            else:
                row.timings.setdefault(clock, []).append(timing)
                return
