"""Making the row of an implementation."""

from __future__ import annotations

import math
from statistics import median
from typing import Any

from kernbench.arrays import modules, sparse, tree
from kernbench.call.binding import Binding
from kernbench.call.call import Call
from kernbench.config.settings import Settings
from kernbench.definitions.kernel import TARGET
from kernbench.devices import threads
from kernbench.engine import ceilings, environment, launches, work
from kernbench.engine.origin import Origin
from kernbench.engine.outcome import Outcome
from kernbench.results import comparability, record
from kernbench.results.record import Record
from kernbench.results.row import Row
from kernbench.support import limits, stats
from kernbench.support.strict_json import plain
from kernbench.tensors.sources import Redrawable
from kernbench.tensors.tracking import Role
from kernbench.timing import clocks

_LEAVES_DEVICE = (
    "it leaves the device, by a copy to or from the host or by a wait between launches, so device "
    "time misses part of its work; it is ranked by wall time"
)
_NOT_REDRAWN = (
    "no input comes from a random draw or tensors.derive, so a cached result would have passed"
)
_PARAMETERS_LEFT_OUT = (
    "the gradients of the module's parameters were neither computed nor checked, since the "
    "reference is a function; pass a module as the reference"
)
_NOT_WIDENED = (
    "the reference could not be widened to float64, so it was used as it is, and the error is the "
    "distance between two rounded results"
)
_SPARSE_UNSEEN = "a sparse argument was neither widened nor watched; use the CSR, CSC or COO format"


def row(outcome: Outcome, call: Call, settings: Settings, origin: Origin) -> Row:
    has_free_threads = call.device.location == "cpu" and not threads.can_fix(settings.threads)
    described = environment.describe(call.device, None if has_free_threads else settings.threads)
    measurement = outcome.measurement
    assert measurement is not None
    made = _record(outcome, call, settings, origin, environment.key(described), has_free_threads)
    params = {"device": made.device, "implementation": made.implementation} | origin.params
    samples, calls = measurement.wall, measurement.calls_per_sample
    if made.clock == "device":
        samples, calls = measurement.device, 1
    return Row.measured(
        origin.row_name(call, outcome.name), made, described, samples, calls, params
    )


def identity(binding: Binding, call: Call, origin: Origin) -> dict[str, Any]:
    """What names an implementation's row, also where it has no time."""
    return {
        "name": origin.row_name(call, binding.name),
        "test": origin.test,
        "kernel": origin.kernel,
        "case": origin.case,
        "device": call.device.name,
        "implementation": binding.name,
        "call": call.options.name,
        "configuration": plain(binding.implementation.configuration),
        "params": origin.params,
    }


def doubts(call: Call) -> list[str]:
    """What a check of this call cannot see."""
    arguments, found = call.arguments, []
    varying = any(slot.role is Role.INPUT and slot.size for slot in arguments.inputs)
    if varying and not arguments.redrawn:
        found.append(_NOT_REDRAWN)
    if any(map(sparse.is_sparse, tree.leaves((arguments.args, arguments.kwargs)))):
        found.append(_SPARSE_UNSEEN)
    if _leaves_out_parameters(call):
        found.append(_PARAMETERS_LEFT_OUT)
    return found


def blind_draws(outcome: Outcome) -> list[str]:
    """Say so if the inputs could only be scaled, and the result has not changed with them."""
    sources = outcome.binding.arguments.draws.sources
    are_own = sources and not any(isinstance(each, Redrawable) for each in sources)
    return [_NOT_REDRAWN] if are_own and outcome.checker.gave_one_result else []


def doubts_of_reference(outcome: Outcome) -> list[str]:
    """Say so if the expected values are not wholly from float64."""
    reference = outcome.checker.reference
    if reference is None or (reference.widens and not reference.unwidened):
        return []
    if not reference.widens:
        return [f"{_NOT_WIDENED}; in float64 it raised: {reference.refusal_of_float64}"]
    steps = ", ".join(sorted(reference.unwidened))
    return [
        f"a step of the reference could not be widened to float64, so it has its own error: {steps}"
    ]


def resolution(outcome: Outcome) -> float | None:
    verdict = outcome.checker.verdict
    found = verdict.resolution if verdict else None
    return float(f"{found:.2g}") if found is not None and math.isfinite(found) else None


def redrawn(outcome: Outcome, call: Call) -> list[str]:
    """Name the inputs that the check has varied, among those that a row lists."""
    listed, error = call.arguments.slots[: comparability.LISTED_ARRAYS], outcome.checker.error
    return [s.label for s in listed if s in call.arguments.redrawn and error is not None]


def _leaves_out_parameters(call: Call) -> bool:
    passes = [call.which_pass] if call.which_pass else call.options.passes
    if not call.options.passes or set(passes) == {"forward"} or call.options.reference is None:
        return False
    trains = any(modules.trainable(each.fn) for each in call.implementations.values())
    return trains and modules.behind(call.reference_function) is None


def _record(
    outcome: Outcome,
    call: Call,
    settings: Settings,
    origin: Origin,
    environment: str,
    has_free_threads: bool,
) -> Record:
    measurement, options, binding = outcome.measurement, call.options, outcome.binding
    assert measurement is not None
    # With transfers=, leaving the device is kernbench's own doing, and the trace sees all of it.
    leaves_device = measurement.leaves_device and not options.transfers
    clock = clocks.deciding(
        measurement.gpu_medians,
        options.clock,
        leaves_device=leaves_device,
        is_sustained=measurement.sustained,
    )
    samples = {"wall": measurement.wall, "device": measurement.device}
    slots, seed = call.arguments.slots, call.arguments.seed
    is_target = call.kernel_name is not None and binding.name == TARGET
    requests = max(1, options.transfers)
    reference, verdict = outcome.checker.reference, outcome.checker.verdict
    made = Record(
        test=origin.test,
        case=origin.case,
        sizes=origin.sizes,
        kernel=origin.kernel,
        configuration=plain(binding.implementation.configuration),
        name=options.name,
        which_pass=call.which_pass,
        reference_framework=reference.framework if reference else None,
        device=call.device.name,
        implementation=binding.name,
        target=binding.implementation.name if is_target else None,
        timer=measurement.timer,
        clock=clock,
        cache=call.cache(settings),
        threads=None if has_free_threads else settings.threads,
        seed=settings.seed if seed is None else seed,
        environment=environment,
        error=outcome.checker.error,
        resolution=resolution(outcome),
        grounds=sorted(verdict.grounds) if verdict else [],
        unjudged=dict(verdict.unjudged) if verdict else {},
        checked_calls=0 if outcome.checker.error is None else outcome.checker.calls,
        replay=origin.replay,
        exemptions=call.exemptions,
        same_bits=outcome.checker.has_same_bits,
        redrawn=redrawn(outcome, call),
        time=median(samples[clock]),
        spread=stats.spread(samples[clock]),
        wall=median(measurement.wall),
        device_time=median(measurement.device) if measurement.device else None,
        samples={name: record.thinned(taken) for name, taken in samples.items()},
        first_call=outcome.checker.first_call,
        warmup_calls=measurement.warm_up_calls,
        flops=options.flops and requests * options.flops,
        items=options.items and (requests * options.items[0], options.items[1]),
        # A sample of several calls would average the slow ones away.
        p99=stats.p99(measurement.wall) if measurement.calls_per_sample == 1 else None,
        bytes=requests
        * (work.bytes_moved(outcome, call) if options.bytes is None else options.bytes),
        streams=call.streams,
        transfers=options.transfers,
        peak_memory=outcome.checker.peak_memory.peak,
        leaves_device=leaves_device,
        sustained=measurement.sustained,
        restored=measurement.restoring,
        threshold=options.threshold,
        budget=call.budget(binding.name),
        conditions=measurement.conditions,
        warnings=measurement.warnings,
        profile=measurement.profile,
        **comparability.arrays([s.shape for s in slots], [s.dtype.name for s in slots]),
    )
    if made.error is not None:
        made.warnings += doubts(call) + doubts_of_reference(outcome)
    if changed := outcome.checker.changed_input:
        made.warnings.append(
            f"it changes its input {changed}, so the calls of this case were timed on changed "
            f"values; pass outputs=[{changed}] or clobbers=[{changed}]"
        )
    if binding.is_lazy and call.device.location == "cpu":
        made.warnings.append("JAX keeps its own threads, so it may have used every core")
    if verdict and verdict.narrow_error and made.error and made.error < 1:
        made.warnings.append(
            f"the reference itself errs by {verdict.narrow_error:.1g} in these dtypes, as under "
            "TF32 or autocast, and the kernel is held to no more than that"
        )
    if leaves_device and measurement.device:
        made.warnings.append(_LEAVES_DEVICE)
    if requests > 1 and made.cache == "cold":
        made.warnings.append("only the first request of each call is cold")
    made.warnings += _doubts_of_threads(call, settings.threads, has_free_threads)
    if settings.has_ceilings:
        footprint, precision = work.footprint(outcome, call), work.precision(outcome, call)
        ceilings.place(made, call.device, settings.threads, footprint, precision)
    launches.add(made, measurement)
    return made


def _doubts_of_threads(call: Call, count: int, are_free: bool) -> list[str]:
    quota = limits.cpu_quota()
    if are_free:
        return [
            "the threads of Apple's Accelerate are not limited; "
            f"set VECLIB_MAXIMUM_THREADS={count} before Python starts"
        ]
    if call.device.location == "cpu" and quota and quota < count:
        return [f"{count} thread(s) are throttled by a CPU quota of {quota:g} core(s)"]
    return []
