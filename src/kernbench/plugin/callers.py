"""The objects behind the `kernbench` and `kerncheck` fixtures."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import kernbench
from kernbench import environment, recording, runner
from kernbench.accuracy.gradient import Differentiation, Gradients
from kernbench.accuracy.verdict import Judge
from kernbench.contest import Contest
from kernbench.errors import AccuracyError, UsageError
from kernbench.kernel import TARGET
from kernbench.plugin.bridge import Row
from kernbench.plugin.session import Session
from kernbench.plugin.trial import Trial
from kernbench.results import judge
from kernbench.results.record import Record
from kernbench.results.result import Result
from kernbench.runner import Lane
from kernbench.settings import Settings
from kernbench.suite import case as cases
from kernbench.suite.case import Case
from kernbench.timing.host_speed import SLOWED, Speedometer

# A slow spell of a shared machine seldom outlasts these seconds; a regression does.
_PAUSES_BEFORE_MEASURING_AGAIN = (0.1, 0.4, 1.0)
_TRIES_FOR_FULL_SPEED = 4


class _Caller:
    def __init__(self, session: Session, trial: Trial) -> None:
        self._session, self._trial = session, trial

    def __getattr__(self, name: str) -> Any:
        """Inside a test the fixture hides the package, so it stands in for it."""
        if name not in kernbench.__all__:
            raise AttributeError(f"neither this fixture nor the kernbench package has {name!r}")
        return getattr(kernbench, name)

    @property
    def model_dir(self) -> Path | None:
        """The folder given as --kernbench-model-dir."""
        return self._session.selection.choices.model_dir

    def _contest(self, kernel: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Contest:
        return Contest.parse(kernel, args, options, self._trial.device, self._trial.ledger)

    def _run(self, contest: Contest, settings: Settings, **extras: Any) -> list[Lane]:
        try:
            return runner.run(contest, settings, **extras)
        except AccuracyError as error:
            raise self._session.reproducing(error, self._trial) from None


class KernCheck(_Caller):
    def __call__(self, kernel: Any, /, *args: Any, **options: Any) -> Result:
        """Check `kernel(*args)` against `reference=`. Takes the options that `kernbench` takes."""
        return self._check(self._contest(kernel, args, options), None)

    def grad(
        self, backward: Any, /, *args: Any, dout: Any = None, wrt: Any = None, **options: Any
    ) -> Result:
        """Check `backward(*args)` against central differences of the forward `reference=`.

        `dout` names the arguments that are the gradients of the forward outputs; the reference
        does not get them. Default: the trailing arrays that it has no parameter for, else ones.
        `wrt` names the inputs whose gradients the kernel gives. Default: every other float input
        that is not a constant.
        """
        contest = self._contest(backward, args, options)
        arguments, forward = contest.arguments, options.get("reference")
        if forward is None:
            raise UsageError("kerncheck.grad needs the forward function; pass it as reference=")
        plan = Differentiation.plan(forward, arguments, dout, wrt)
        return self._check(contest, lambda draw: Gradients(plan, arguments, draw, contest.options))

    def _check(self, contest: Contest, judge_of: Callable[[int], Judge] | None) -> Result:
        if contest.options.reference is None:
            raise UsageError("kerncheck with reference=None would check nothing; pass a reference")
        lanes = self._run(contest, replace(self._session.settings, timed=False), judge_of=judge_of)
        return _result(contest, lanes, [])


class KernBench(_Caller):
    def __init__(self, session: Session, trial: Trial, benchmark: Any) -> None:
        super().__init__(session, trial)
        self._benchmark = benchmark

    def __call__(self, kernel: Any, /, *args: Any, **options: Any) -> Result:
        """Check `kernel(*args)` against `reference=`, time it, and add its rows to the run."""
        session, trial = self._session, self._trial
        from_suite = cases.gate_options(trial.case) if trial.case else {}
        contest = self._contest(kernel, args, from_suite | options)
        racers: list[str | None] = [*contest.implementations] if contest.is_race else [None]
        suffixes = trial.claim_suffixes(contest.options.name, racers)
        settings = session.bridge.settings_for(self._benchmark, session.settings)
        labels = [trial.item.nodeid + suffix for suffix in suffixes]
        if not settings.timed or session.stand_in:
            lanes = self._run(contest, settings, labels=labels, stand_in=session.stand_in)
            return _result(contest, lanes, [])
        judge_of = runner.expectations(contest)
        run = partial(self._run, contest, settings, judge_of=judge_of, labels=labels)
        lanes, rows = self._measure(run, contest, settings, suffixes)
        for pause in _PAUSES_BEFORE_MEASURING_AGAIN:
            suspects = [index for index, row in enumerate(rows) if self._is_suspect(row)]
            if not suspects:
                break
            time.sleep(pause)
            lanes, again = self._measure(run, contest, settings, suffixes)
            for index in suspects:
                if (
                    not self._is_suspect(again[index])
                    or again[index].record.time < rows[index].record.time
                ):
                    rows[index] = again[index]
        session.bridge.add_rows(trial.item, self._benchmark, rows)
        return _result(contest, lanes, [row.record for row in rows])

    def _measure(
        self,
        run: Callable[[], list[Lane]],
        contest: Contest,
        settings: Settings,
        suffixes: list[str],
    ) -> tuple[list[Lane], list[Row]]:
        """A run that will be compared with another waits for the processor's full speed."""
        speedometer = self._session.speedometer
        patient = self._session.bridge.will_be_compared and contest.device.kind == "cpu"
        patient = patient and settings.max_time is None and settings.repeat is None
        for attempt in range(_TRIES_FOR_FULL_SPEED):
            at_full_speed = patient and speedometer.wait_for_full_speed()
            if attempt and not at_full_speed:
                break
            lanes = run()
            records = [self._record(lane, contest, settings) for lane in lanes]
            slowed = [_note_speed(record, speedometer) for record in records]
            if not (at_full_speed and any(slowed)):
                break
        return lanes, list(map(self._row, lanes, records, suffixes))

    def _is_suspect(self, row: Row) -> bool:
        gate, bridge = self._session.gate, self._session.bridge
        if gate is None and row.record.budget is None:
            return False
        candidate = bridge.comparable(self._benchmark, row)
        return bool(gate.slower(candidate) if gate else judge.over_budget(candidate))

    def _record(self, lane: Lane, contest: Contest, settings: Settings) -> Record:
        trial = self._trial
        described = environment.describe(trial.device, settings.threads)
        key = environment.key(described)
        self._session.bridge.environments[key] = described
        function = trial.item.originalname.removeprefix("test_")
        kernel = trial.marker.kernel or contest.kernel_name or function
        record = recording.make(lane, contest, settings, kernel, key)
        record.test, record.case = trial.item.nodeid, trial.title
        record.sizes = self._session.selection.choices.sizes if trial.case is not None else ""
        return record

    def _row(self, lane: Lane, record: Record, suffix: str) -> Row:
        trial, measurement = self._trial, lane.measurement
        assert measurement is not None
        params = {key: value for key, value in trial.params.items() if not isinstance(value, Case)}
        defaults = {"device": record.device, "implementation": record.implementation}
        on_device = record.clock == "device"
        return Row(
            suffix,
            defaults | dict(trial.case or {}) | params,
            record,
            measurement.device if on_device else measurement.wall,
            1 if on_device else measurement.calls_per_sample,
            lane.python_profile,
        )


def _note_speed(record: Record, speedometer: Speedometer) -> bool:
    """Warn on a row that was timed while the processor ran slow, and say whether it was."""
    if "probe" not in record.conditions:
        return False
    _, slow = record.conditions["probe"]
    speedometer.note(slow)
    if slowed := bool(slow > SLOWED * speedometer.best):
        record.warnings.append("the processor ran well below its best speed")
    return slowed


def _result(contest: Contest, lanes: list[Lane], records: list[Record]) -> Result:
    results = {
        lane.binding.name: Result(lane.binding.name, lane.output, lane.checker.error)
        for lane in lanes
    }
    for record in records:
        name = record.implementation
        results[name] = replace(results[name], time=record.time, wall=record.wall)
    first = TARGET if contest.kernel_name is not None else lanes[0].binding.name
    return replace(results[first], racers=results if contest.is_race else {})
