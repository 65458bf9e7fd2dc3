"""The phases of one call, in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from kernbench.accuracy import sanitizing
from kernbench.accuracy.checker import Checker
from kernbench.accuracy.guarantees import dispatch as guarantees
from kernbench.accuracy.oracles import OracleCache
from kernbench.accuracy.resizing.sizes import Sizes
from kernbench.accuracy.stress import coverage, trials
from kernbench.call.call import Call
from kernbench.capture.standby import Standby
from kernbench.config.settings import Settings
from kernbench.devices import threads
from kernbench.devices.base import Device
from kernbench.engine import recording
from kernbench.engine.origin import Origin
from kernbench.engine.outcome import Outcome, catching, settle, still_right
from kernbench.support import progress
from kernbench.timing import cache_flush, performance, profiling
from kernbench.timing.workload import Workload
from kernbench.workers import crash_context

# Seconds of further checked calls, in search of a data race: around timing, and in place of it.
_REPEATS_AROUND_TIMING = 0.004
_REPEATS_ALONE = 0.05

Timing = Callable[[list[Outcome], Call, Settings, Origin], None]
"""A way to do the warm-up and performance phases."""


def run(
    call: Call,
    settings: Settings,
    oracles: OracleCache | None,
    origin: Origin,
    timing: Timing | None,
    standby: Standby | None = None,
) -> list[Outcome]:
    """Check, warm up, time, check again. Without `timing`, only check."""
    outcomes = _outcomes(call, origin, oracles, standby)
    with _restoring_on_error(call):
        with _set_up(call.device, settings), _progress(call):
            crash_context.note_phase("the first check")
            if oracles:
                # First of all, so that a check which cannot fit is refused before any copy.
                oracles.of(0)
            _check_first(outcomes, _REPEATS_AROUND_TIMING if timing else _REPEATS_ALONE)
        settle(outcomes, call.options.on_error)
        # Once more, for the libraries that first calls have loaded.
        with _set_up(call.device, settings):
            while timing and (timed := still_right(outcomes)):
                crash_context.note_phase("warm-up and timing")
                if standby and len(timed) > 1:
                    standby.clear()  # It is for one of them, and any may crash.
                with catching(*timed):
                    timing(timed, call, settings, origin)
                    break
                settle(outcomes, call.options.on_error)
            _check_last(outcomes, was_timed=timing is not None)
            call.arguments.restore_clobbered()
        settle(outcomes, call.options.on_error)
    return outcomes


def stress_and_guarantees(
    outcomes: list[Outcome],
    call: Call,
    settings: Settings,
    oracles: OracleCache,
    fixed: dict[str, str],
) -> None:
    """Check the guarantees and the stress draws. It runs after timing, so it alters no time."""
    kinds, is_asked = call.stress(settings), call.asks_for_stress(settings)
    sizes = Sizes(oracles)
    with _restoring_on_error(call):
        with _set_up(call.device, settings), _progress(call):
            for guarantee in call.options.guarantees:
                crash_context.note_phase(f"the guarantee {guarantee}")
                for outcome in still_right(outcomes):
                    with catching(outcome):
                        guarantees.require(guarantee, outcome.checker, sizes)
            for trial in trials.trials(call, oracles, sizes, kinds, is_thorough=is_asked):
                if not still_right(outcomes):
                    break
                crash_context.note_phase(f"the stress draw {trial.draw}")
                for outcome in still_right(outcomes):
                    with catching(outcome):
                        trial.run(outcome.checker, kinds)
            for outcome in still_right(outcomes):
                with catching(outcome):
                    coverage.require_enough_judged(outcome.checker)
            if still_right(outcomes):
                _check_last(outcomes, was_timed=False)
            call.arguments.restore_clobbered()
        settle(outcomes, call.options.on_error)
    for outcome in still_right(outcomes):
        if outcome.row:
            outcome.row.record.guarantees = list(call.options.guarantees)
        if not kinds:
            continue
        outcome.stress = coverage.summary(outcome.checker, kinds) | {"fixed": fixed}
        outcome.doubts = coverage.doubts(outcome.stress) * is_asked + recording.blind_draws(outcome)
        if outcome.row:
            outcome.row.record.stress = outcome.stress
            outcome.row.record.warnings += outcome.doubts


def launch_only(call: Call, settings: Settings, origin: Origin) -> list[Outcome]:
    """Launch each implementation, unchecked and untimed, in a process under compute-sanitizer."""
    outcomes = _outcomes(call, origin)
    kinds, has_reference = call.stress(settings), call.options.reference is not None
    with _restoring_on_error(call), _set_up(call.device, settings):
        # The other tools are too slow for the reference, which has to run for each shape.
        if "shapes" in kinds and has_reference and settings.sanitizer_tool == "memcheck":
            oracles = OracleCache(call)
            oracles.of(0)
        else:
            oracles = None
        for outcome in outcomes:
            with catching(outcome):
                outcome.output = sanitizing.launch(
                    outcome.checker, in_every_config="configs" in kinds
                )
        settle(outcomes, call.options.on_error)
        if oracles and not call.options.transfers:
            sanitizing.launch_at_other_shapes([o.checker for o in still_right(outcomes)], oracles)
        call.arguments.restore_clobbered()
    return outcomes


def time(outcomes: list[Outcome], call: Call, settings: Settings, origin: Origin) -> None:
    flush = cache_flush.flusher(call.device, call.cache(settings))
    workloads = [Workload(outcome.binding, flush) for outcome in outcomes]
    estimates = [outcome.checker.call_seconds for outcome in outcomes]
    plan = performance.Plan(call.device, settings, call.baseline, call.is_sustained(settings))
    measurements = performance.measure(workloads, estimates, plan)
    for outcome, workload, measurement in zip(outcomes, workloads, measurements, strict=True):
        outcome.measurement = measurement
        with outcome.binding.running():
            if settings.cprofile_calls:
                outcome.python_profile = profiling.python_profile(workload, settings.cprofile_calls)
            if settings.profile_dir:
                row = origin.row_name(call, outcome.name)
                profiling.profile(workload, measurement, settings, row)


def _outcomes(
    call: Call, origin: Origin, oracles: OracleCache | None = None, standby: Standby | None = None
) -> list[Outcome]:
    return [
        Outcome(each, Checker(each, oracles, standby), recording.identity(each, call, origin))
        for each in call.bindings()
    ]


def _check_first(outcomes: list[Outcome], repeat_seconds: float) -> None:
    for outcome in outcomes:
        with catching(outcome):
            outcome.checker.before_timing(repeat_seconds)


def _check_last(outcomes: list[Outcome], was_timed: bool) -> None:
    """Check each once more, and leave the caller's arrays as the last right one leaves them."""
    crash_context.note_phase("the last check")
    checked = still_right(outcomes)
    for outcome in checked:
        with catching(outcome):
            if was_timed:
                outcome.checker.after_timing(_REPEATS_AROUND_TIMING)
            else:
                outcome.checker.finish()
            outcome.output = outcome.checker.output
            if outcome is not checked[-1] or outcome.binding.arguments.put_back:
                outcome.output = outcome.binding.detached(outcome.output)
    if checked[-1].failure is not None and (right := still_right(checked)):
        _check_last(right[-1:], was_timed=False)


def _progress(call: Call) -> AbstractContextManager[None]:
    name = call.kernel_name or next(iter(call.implementations))
    return progress.shown(name, lambda: crash_context.of(None))


@contextmanager
def _restoring_on_error(call: Call) -> Iterator[None]:
    try:
        yield
    except BaseException:
        if call.device.fault() is None:
            call.arguments.restore()
            call.arguments.objects.restore()
            crash_context.note_phase("")
        raise
    crash_context.note_phase("")


@contextmanager
def _set_up(device: Device, settings: Settings) -> Iterator[None]:
    streams = device.active_streams
    with threads.fixed(settings.threads), streams.current() if streams else nullcontext():
        yield
