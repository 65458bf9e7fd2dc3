"""Checking and timing a call, for a script and for a test alike."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable
from dataclasses import replace

from kernbench.accuracy.oracles import OracleCache
from kernbench.call import passes
from kernbench.call.call import Call
from kernbench.capture.standby import Standby
from kernbench.config.options import VALUE_STRESS
from kernbench.config.settings import Settings
from kernbench.definitions.kernel import TARGET
from kernbench.engine import phases, ranking, recording, remeasuring
from kernbench.engine.origin import Origin
from kernbench.engine.outcome import Outcome, still_right
from kernbench.engine.phases import Timing
from kernbench.engine.ranking import Timed
from kernbench.engine.result import Result, doubts_of
from kernbench.errors import BudgetError, CheckWarning, UsageError
from kernbench.support import tracebacks, units

# A call changes settings of the whole process while it runs, and a time needs the device alone.
_TURN = threading.RLock()
_MEMORY_UNMEASURED = "memory_budget= was not enforced: this memory cannot be measured"


def check(call: Call, settings: Settings, origin: Origin) -> Result:
    if not call.options.is_checked:
        raise UsageError("a check with reference=None would check nothing; pass a reference")

    if call.options.reference is None and set(call.options.passes) - {"forward"}:
        raise UsageError("check= judges no gradients; pass a reference for the backward pass")
    result = bench(call, replace(settings, timed=False), origin)
    for doubt in recording.doubts(call) + doubts_of(result):
        try:
            with _TURN:  # Another thread's check silences warnings while its reference runs.
                warnings.warn(doubt, CheckWarning, stacklevel=tracebacks.users_stack_level())
        except CheckWarning as warning:
            # Where warnings are errors it is still only shown, since the kernel is right.
            warnings.showwarning(warning, CheckWarning, origin.test, 0)
    return result


def bench(
    call: Call,
    settings: Settings,
    origin: Origin,
    is_suspect: remeasuring.Suspect = remeasuring.if_over_budget,
    stand_in: Timing | None = None,
) -> Result:
    """Check and time each pass of a call.

    Rows that `is_suspect` picks are measured again. A `stand_in` times in our place.
    """
    with _TURN:
        return _by_pass(
            call, settings, lambda part: _bench(part, settings, origin, is_suspect, stand_in)
        )


def row_names(call: Call, origin: Origin) -> list[str]:
    calls = [passes.named(call, which) for which in call.options.passes] or [call]
    return [origin.row_name(each, name) for each in calls for name in call.implementations]


def _by_pass(call: Call, settings: Settings, run: Callable[[Call], Result]) -> Result:
    results = {
        which: run(passes.derive(call, which, settings.seed)) for which in call.options.passes
    }
    if not results:
        return run(call)
    first = next(iter(results.values()))
    racers = {
        name: of_passes({which: result[name] for which, result in results.items()})
        for name in first.racers
    }
    return replace(of_passes(results), racers=racers)


def of_passes(results: dict[str, Result]) -> Result:
    """The first pass's result, but not "ok" if a later pass failed."""
    status = next((each.status for each in results.values() if each.status != "ok"), "ok")
    return replace(next(iter(results.values())), status=status, passes=results)


def _bench(
    call: Call,
    settings: Settings,
    origin: Origin,
    is_suspect: remeasuring.Suspect,
    stand_in: Timing | None,
) -> Result:
    if settings.sanitizer_tool:
        return _result(call, phases.launch_only(call, settings, origin))
    oracles = OracleCache(call) if call.options.is_checked and settings.checks else None
    if oracles and (
        {*VALUE_STRESS, "shapes"} & set(call.stress(settings))
        or "cuda-graph" in call.options.guarantees
    ):
        call.arguments.vary_own_arrays()
    fixed = call.arguments.why_fixed() if oracles and call.stress(settings) else {}
    standby = Standby(settings.reproducers, origin.case) if settings.reproducers else None

    def measure(part: Call, why: remeasuring.Suspicion) -> list[Outcome]:
        at_speed = replace(settings, wanted_probe=why.baseline_probe, may_wait=why.is_in_doubt)
        outcomes = phases.run(part, at_speed, oracles, origin, phases.time, standby)
        for outcome in still_right(outcomes):
            outcome.row = recording.row(outcome, part, settings, origin)
        return outcomes

    try:
        if stand_in or not settings.timed:
            timing = stand_in if settings.timed else None
            outcomes = phases.run(call, settings, oracles, origin, timing, standby)
        else:
            outcomes = remeasuring.until_believed(measure, call, is_suspect)
        if oracles and (call.stress(settings) or call.options.guarantees):
            phases.stress_and_guarantees(outcomes, call, settings, oracles, fixed)
    finally:
        if oracles:
            oracles.forget_all()
        if standby:
            standby.clear()
    call.arguments.accept_results()
    _require_memory_budget(call, outcomes)
    timed = [Timed(o.row.record, o.measurement) for o in outcomes if o.row and o.measurement]
    ranking.rank(timed, call.baseline)
    return _result(call, outcomes)


def _require_memory_budget(call: Call, outcomes: list[Outcome]) -> None:
    """Refuse an implementation that is over the budget, and warn of one that cannot be measured."""
    if (budget := call.options.memory_budget) is None:
        return
    for outcome in still_right(outcomes):
        if (peak := outcome.checker.peak_memory.peak) is None:
            outcome.doubts = [*outcome.doubts, _MEMORY_UNMEASURED]
            if outcome.row:
                outcome.row.record.warnings.append(_MEMORY_UNMEASURED)
        elif peak > budget and call.is_budgeted(outcome.name):
            raise BudgetError(
                f"{outcome.name} needs {units.format_bytes(peak)} of device memory, over its "
                f"memory_budget of {units.format_bytes(budget)}"
            )


def _result(call: Call, outcomes: list[Outcome]) -> Result:
    results = {outcome.name: _own_result(outcome) for outcome in outcomes}
    first = TARGET if call.kernel_name is not None else outcomes[0].name
    return replace(results[first], racers=results if call.is_race else {})


def _own_result(outcome: Outcome) -> Result:
    row, failed = outcome.row, outcome.failure is not None
    return Result(
        outcome.name,
        outcome.output,
        outcome.checker.error,
        row.record.time if row else None,
        row.record.wall if row else None,
        status=outcome.status,
        stress=outcome.stress,
        resolution=recording.resolution(outcome),
        _doubts=(*recording.doubts_of_reference(outcome), *outcome.doubts),
        _failure=outcome.failure,
        _row=outcome.failed_row if failed else row,
        _identity=outcome.identity,
        _python_profile=outcome.python_profile,
    )
