"""The warm-up and performance phases, for all implementations of a case together."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median
from time import perf_counter

from kernbench.config.settings import Settings
from kernbench.devices.base import Device
from kernbench.timing import choice, conditions, host_speed, sampling
from kernbench.timing.cuda.trace import TraceTimer
from kernbench.timing.measurement import Measurement
from kernbench.timing.sampling import Series
from kernbench.timing.timer import TimerUnfit
from kernbench.timing.workload import Workload


def measure(
    workloads: list[Workload], call_seconds: list[float], device: Device, settings: Settings
) -> list[Measurement]:
    """`call_seconds` are rough times of calls that came after each kernel's first."""
    pace = sampling.HOST_PACE if device.kind == "cpu" else sampling.ACCELERATOR_PACE
    race = [
        Series(choice.host_timer(workload, settings), seconds)
        for workload, seconds in zip(workloads, call_seconds, strict=True)
    ]
    with undisturbed():
        for series in race:
            sampling.warm_up(series, settings, pace, perf_counter)
        watch = conditions.Watch(device)
        probe = host_speed.probe if device.kind == "cpu" else None
        sampling.sample(race, settings, pace, perf_counter, probe)
        measurements = list(map(_measurement, workloads, race))
        # Wall time comes first because launches are slower while a trace is attached.
        _add_device_time(dict(zip(workloads, measurements, strict=True)), device, settings)
        seen = watch.read()
    for measurement, series in zip(measurements, race, strict=True):
        speed = {"probe": host_speed.summarise(series.probes)} if series.probes else {}
        measurement.conditions = seen | speed
        measurement.warnings += conditions.warnings(seen)
    return measurements


def _add_device_time(
    waiting: dict[Workload, Measurement], device: Device, settings: Settings
) -> None:
    timers = choice.device_timers(device, settings)
    for name in timers:
        for workload, reason in _sample_on_device(name, waiting, device, settings).items():
            if reason:
                waiting[workload].warnings.append(choice.fallback_note(timers, name, reason))
            if reason in (None, choice.NO_DEVICE_WORK):
                del waiting[workload]
        if not waiting:
            return


def _sample_on_device(
    name: str, waiting: dict[Workload, Measurement], device: Device, settings: Settings
) -> dict[Workload, str | None]:
    """For each workload, why this timer could not read it, if it could not."""
    walls = {workload: median(measurement.wall) for workload, measurement in waiting.items()}
    try:
        with choice.device_timer(name, device) as make:
            race = {w: Series(make(w, wall), wall) for w, wall in walls.items()}
            sampling.sample([*race.values()], settings, sampling.ACCELERATOR_PACE, perf_counter)
    except TimerUnfit as reason:
        return dict.fromkeys(waiting, str(reason))
    return {workload: _adopt(waiting[workload], series) for workload, series in race.items()}


def _adopt(measurement: Measurement, series: Series) -> str | None:
    if series.unfit or median(series.samples) == 0:
        return series.unfit or choice.NO_DEVICE_WORK
    measurement.timer, measurement.device = series.timer.name, series.samples
    if isinstance(series.timer, TraceTimer):
        measurement.traced = series.timer.traced[-len(series.samples) :]
    if not series.steady:
        measurement.warnings.append("device time drifted while it was sampled")
    return None


def _measurement(workload: Workload, series: Series) -> Measurement:
    timer = series.timer
    measurement = Measurement(
        timer.name, series.samples, timer.calls, series.warm_up_calls, workload.restoring
    )
    # On an accelerator this is mostly the host's launch cost, which wanders without harm.
    if not series.steady and workload.binding.device.kind == "cpu":
        measurement.warnings.append("wall time drifted while it was sampled")
    return measurement


@contextmanager
def undisturbed() -> Iterator[None]:
    """No garbage collection, and no coverage tracer or Python profiler."""
    collecting, tracer, profiler = gc.isenabled(), sys.gettrace(), sys.getprofile()
    gc.disable()
    sys.settrace(None)
    if callable(profiler):
        sys.setprofile(None)
    try:
        yield
    finally:
        if callable(profiler):
            sys.setprofile(profiler)
        sys.settrace(tracer)
        if collecting:
            gc.enable()
