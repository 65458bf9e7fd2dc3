"""The warm-up and performance phases, for all implementations of a case together."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from kernbench.devices.base import Device
from kernbench.native_function import Native
from kernbench.settings import Settings
from kernbench.timing import conditions, host_speed, sampling
from kernbench.timing.measurement import Measurement
from kernbench.timing.sampling import Series
from kernbench.timing.timer import Timer
from kernbench.timing.wall import WallTimer
from kernbench.timing.workload import Workload


def measure(
    workloads: list[Workload], call_seconds: list[float], device: Device, settings: Settings
) -> list[Measurement]:
    """`call_seconds` are rough times of calls that came after each kernel's first."""
    pace = sampling.HOST_PACE if device.kind == "cpu" else sampling.ACCELERATOR_PACE
    racers = [
        Series(host_timer(workload, device, settings), seconds)
        for workload, seconds in zip(workloads, call_seconds, strict=True)
    ]
    with undisturbed():
        for series in racers:
            sampling.warm_up(series, settings, pace, perf_counter)
        watch = conditions.Watch(device)
        probe = host_speed.probe if device.kind == "cpu" else None
        sampling.sample(racers, settings, pace, perf_counter, probe)
        measurements = list(map(_measurement, workloads, racers))
        # Wall time comes first because launches are slower while a trace is attached.
        if device.framework == "cupy" and settings.timer != "wall" and not settings.profile_dir:
            from kernbench.timing.cuda_time import add_device_time

            add_device_time(list(zip(workloads, measurements, strict=True)), settings)
        seen = watch.read()
    for measurement, series in zip(measurements, racers, strict=True):
        speed = {"probe": host_speed.summarise(series.probes)} if series.probes else {}
        measurement.conditions = seen | speed
        measurement.warnings += conditions.warnings(seen)
    return measurements


def host_timer(workload: Workload, device: Device, settings: Settings) -> Timer:
    implementation = workload.binding.implementation
    compiled = isinstance(implementation, Native) and implementation.prepare is None
    if compiled and device.kind == "cpu" and settings.timer != "wall":
        from kernbench.timing.native import NativeTimer

        return NativeTimer(workload)
    return WallTimer(workload)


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
