"""Checking and timing a call, for a script and for a test alike."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from kernbench.call.call import Call
from kernbench.config.settings import Settings
from kernbench.definitions.kernel import TARGET
from kernbench.engine import phases, recording, remeasuring
from kernbench.engine.origin import Origin
from kernbench.engine.outcome import Outcome
from kernbench.engine.phases import Judges, Timing
from kernbench.engine.result import Result
from kernbench.errors import UsageError
from kernbench.regression import judge
from kernbench.results.row import Row


def check(call: Call, settings: Settings, origin: Origin, judges: Judges | None = None) -> Result:
    if call.options.reference is None:
        raise UsageError("a check with reference=None would check nothing; pass a reference")
    outcomes = phases.run(call, settings, judges or phases.expectations(call), origin, None)
    return _result(call, origin, outcomes)


def bench(
    call: Call,
    settings: Settings,
    origin: Origin,
    is_suspect: Callable[[Row], bool] = lambda row: bool(judge.over_budget(row)),
    stand_in: Timing | None = None,
) -> Result:
    """Rows that `is_suspect` picks are measured again. A `stand_in` times in our place."""
    judges = phases.expectations(call)
    if stand_in or not settings.timed:
        timing = stand_in if settings.timed else None
        return _result(call, origin, phases.run(call, settings, judges, origin, timing))

    def measure(part: Call) -> list[Outcome]:
        outcomes = phases.run(part, settings, judges, origin, phases.time)
        for outcome in outcomes:
            if outcome.failure is None:
                outcome.row = recording.row(outcome, part, settings, origin)
        return outcomes

    return _result(call, origin, remeasuring.until_believed(measure, call, settings, is_suspect))


def _result(call: Call, origin: Origin, outcomes: list[Outcome]) -> Result:
    results = {outcome.name: _own_result(call, origin, outcome) for outcome in outcomes}
    first = TARGET if call.kernel_name is not None else outcomes[0].name
    return replace(results[first], racers=results if call.is_race else {})


def _own_result(call: Call, origin: Origin, outcome: Outcome) -> Result:
    row, failed = outcome.row, outcome.failure is not None
    return Result(
        outcome.name,
        outcome.output,
        outcome.checker.error,
        row.record.time if row else None,
        row.record.wall if row else None,
        status=outcome.status,
        _failure=outcome.failure,
        _row=recording.failed_row(outcome, call, origin) if failed else row,
        _python_profile=outcome.python_profile,
    )
