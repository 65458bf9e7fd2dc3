"""Making the record of a timed implementation."""

from __future__ import annotations

import ctypes
from functools import cache
from statistics import median
from typing import Any

from kernbench.accuracy import precision as precisions
from kernbench.accuracy.reference import split_outputs
from kernbench.contest import Contest
from kernbench.kernel import TARGET
from kernbench.results import record, roofline
from kernbench.results.record import Record
from kernbench.runner import Lane
from kernbench.settings import Settings
from kernbench.tensors import frameworks
from kernbench.tensors.ledger import Role
from kernbench.timing import activity, ceilings
from kernbench.timing.measurement import Measurement

_LISTED_ARRAYS = 32
_LISTED_LAUNCHES = 32
_NOT_REDRAWN = "no input comes straight from a random draw, so a cached result would have passed"


def make(lane: Lane, contest: Contest, settings: Settings, kernel: str, environment: str) -> Record:
    measurement, options, binding = lane.measurement, contest.options, lane.binding
    assert measurement is not None
    clock = "device" if measurement.device and options.clock != "wall" else "wall"
    samples = {"wall": measurement.wall, "device": measurement.device}
    listed = contest.arguments.slots[:_LISTED_ARRAYS]
    is_target = contest.kernel_name is not None and binding.name == TARGET
    requests = max(1, options.transfers)
    made = Record(
        kernel=kernel,
        name=options.name,
        device=contest.device.name,
        implementation=binding.name,
        target=binding.implementation.name if is_target else None,
        timer=measurement.timer,
        clock=clock,
        cache=contest.cache(settings),
        threads=settings.threads,
        seed=settings.seed,
        environment=environment,
        error=lane.checker.error,
        checked_calls=0 if lane.checker.error is None else lane.checker.calls,
        shapes=[list(slot.shape) for slot in listed],
        dtypes=[slot.dtype.name for slot in listed],
        redrawn=[slot.label for slot in listed if slot.recipe and lane.checker.error is not None],
        time=median(samples[clock]),
        spread=record.spread(samples[clock]),
        wall=median(measurement.wall),
        device_time=median(measurement.device) if measurement.device else None,
        samples={name: record.thinned(taken) for name, taken in samples.items()},
        first_call=lane.checker.first_call,
        warmup_calls=measurement.warm_up_calls,
        flops=options.flops and requests * options.flops,
        items=options.items and (requests * options.items[0], options.items[1]),
        # A sample of several calls would average the slow ones away.
        p99=record.p99(measurement.wall) if measurement.calls_per_sample == 1 else None,
        bytes=requests * (_bytes_moved(lane) if options.bytes is None else options.bytes),
        streams=contest.streams,
        transfers=options.transfers,
        peak_memory=lane.checker.footprint.peak,
        restored=measurement.restoring,
        threshold=options.threshold,
        budget=contest.budget(binding.name),
        conditions=measurement.conditions,
        warnings=measurement.warnings,
        profile=measurement.profile,
    )
    varying = any(slot.role is Role.INPUT and slot.size for slot in contest.arguments.inputs)
    if made.error is not None and varying and not contest.arguments.redrawn:
        made.warnings.append(_NOT_REDRAWN)
    if requests > 1 and made.cache == "cold":
        made.warnings.append("only the first request of each call is cold")
    made.roofline = _roofline(made, lane, contest)
    _add_launches(made, measurement)
    return made


def _bytes_moved(lane: Lane) -> int:
    """Inputs plus outputs. An array updated in place is both."""
    arguments = lane.binding.arguments
    read = sum(slot.nbytes for slot in arguments.inputs)
    return read + sum(slot.nbytes for slot in arguments.outputs) + _bytes_returned(lane)


def _bytes_returned(lane: Lane) -> int:
    returned = [] if lane.binding.arguments.outputs else split_outputs(lane.output)
    return sum(int(output.nbytes) for output in returned if frameworks.of(output))


def _roofline(made: Record, lane: Lane, contest: Contest) -> dict[str, Any]:
    device, arguments = contest.device, contest.arguments
    footprint = sum(slot.nbytes for slot in arguments.slots) + _bytes_returned(lane)
    in_cache = made.cache == "warm" and footprint <= (device.cache_bytes() or 0)
    if in_cache and not made.flops:
        return roofline.place(made.time, made.bytes, None, None, None, in_cache)
    limits, widest = ceilings.of(device, made.threads), arguments.widest_float
    precision = None if widest is None else precisions.of(widest, contest.options.precision).name
    bandwidth = limits.bandwidth if limits else None
    peak = limits.flops.get(precision or "") if limits else None
    return roofline.place(made.time, made.bytes, made.flops, bandwidth, peak, in_cache)


def _add_launches(made: Record, measurement: Measurement) -> None:
    made.host_bound = made.device_time is not None and made.device_time < made.wall / 2
    if traced := measurement.traced:
        made.launches = median(call.launches for call in traced)
        made.span = median(call.span for call in traced)
        made.overlap = median(call.overlap for call in traced)
        parts = activity.breakdown(traced)
        longest = sorted(parts, key=lambda part: -part[2])[:_LISTED_LAUNCHES]
        made.breakdown = [
            {"name": _demangled(name), "count": count, "time": seconds}
            for name, count, seconds in parts
            if (name, count, seconds) in longest
        ]


@cache
def _demangled(name: str) -> str:
    if not name.startswith("_Z"):
        return name
    try:
        demangle, free = ctypes.CDLL("libstdc++.so.6").__cxa_demangle, ctypes.CDLL(None).free
    except (OSError, AttributeError, TypeError):
        return name
    demangle.restype = ctypes.c_void_p
    text = ctypes.c_void_p(demangle(name.encode(), None, None, None))
    if not text:
        return name
    readable = ctypes.string_at(text).decode()
    free(text)
    return readable.removeprefix("void ")[:200]
