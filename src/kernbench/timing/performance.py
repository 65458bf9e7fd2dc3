"""The warm-up and performance phases, for all implementations of a case together."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from statistics import median
from time import perf_counter

from kernbench.config.settings import Settings
from kernbench.devices.base import Device
from kernbench.timing import choice, conditions, host_speed, racing, sampling, sustaining
from kernbench.timing.cuda import activity
from kernbench.timing.cuda.trace import TraceTimer
from kernbench.timing.measurement import Measurement
from kernbench.timing.sampling import Pace, Series
from kernbench.timing.timer import NoDeviceWork, TimerUnfit, WaitsForDevice
from kernbench.timing.workload import Workload


@dataclass(frozen=True)
class Plan:
    """How the implementations of one call are sampled."""

    device: Device
    settings: Settings
    baseline: str
    sustained: bool = False

    def sample(self, race: Mapping[Workload, Series]) -> None:
        probe = host_speed.probe if self.device.kind == "cpu" else None
        entrants, pace = [*race.values()], self.pace(len(race))
        if len(race) == 1:
            sampling.sample(entrants[0], self.settings, pace, perf_counter, probe)
        else:
            baseline = next((race[w] for w in race if w.binding.name == self.baseline), entrants[0])
            racing.sample(entrants, self.settings, pace, perf_counter, baseline, probe)

    def choose_core(self) -> None:
        """Move to a core of the wanted speed: cores differ by as much as a gate has to detect."""
        if self.device.kind == "cpu" and self.settings.wanted_probe:
            host_speed.move_to_core_like(self.settings.wanted_probe, self.settings.may_wait)
        elif self.device.kind == "cpu" and self.settings.is_compared:
            host_speed.move_to_fastest_core()

    def pace(self, implementations: int) -> Pace:
        on_host = self.device.kind == "cpu"
        if implementations > 1:
            return racing.HOST_RACE_PACE if on_host else racing.ACCELERATOR_RACE_PACE
        if not on_host:
            return sampling.ACCELERATOR_PACE
        return sampling.COMPARED_HOST_PACE if self.settings.is_compared else sampling.HOST_PACE


def measure(workloads: list[Workload], call_seconds: list[float], plan: Plan) -> list[Measurement]:
    """Warm up and time the workloads. `call_seconds` are rough times of a later call of each."""
    race = {
        workload: Series(choice.host_timer(workload, plan.settings), seconds)
        for workload, seconds in zip(workloads, call_seconds, strict=True)
    }
    with undisturbed():
        plan.choose_core()
        for series in race.values():
            sampling.warm_up(series, plan.settings, plan.pace(len(race)), perf_counter)
        watch = conditions.Watch(plan.device)
        plan.sample(race)
        measurements = {workload: _measurement(workload, s) for workload, s in race.items()}
        # Wall time comes first because launches are slower while a trace is attached.
        _add_device_time(dict(measurements), plan)
        seen = watch.read()
        # One after another, since each draws its own power.
        for workload, measurement in measurements.items() if plan.sustained else ():
            sustaining.measure_again(workload, measurement)
    for measurement, series in zip(measurements.values(), race.values(), strict=True):
        speed = {"probe": host_speed.summarise(series.probes)} if series.probes else {}
        measurement.conditions = seen | speed
        measurement.warnings += conditions.warnings(seen)
    return list(measurements.values())


def _add_device_time(waiting: dict[Workload, Measurement], plan: Plan) -> None:
    timers = choice.device_timers(plan.device, plan.settings)
    for name in timers:
        for workload, reason in _sample_on_device(name, waiting, plan).items():
            if reason:
                waiting[workload].warnings.append(choice.fallback_note(timers, name, reason))
                waiting[workload].leaves_device = isinstance(reason, WaitsForDevice)
            if reason is None or isinstance(reason, NoDeviceWork):
                del waiting[workload]
        if not waiting:
            return


def _sample_on_device(
    name: str, waiting: dict[Workload, Measurement], plan: Plan
) -> dict[Workload, TimerUnfit | None]:
    """For each workload, why this timer could not read it, if it could not."""
    walls = {workload: median(measurement.wall) for workload, measurement in waiting.items()}
    try:
        with choice.device_timer(name, plan.device) as make:
            race = {w: Series(make(w, wall), wall) for w, wall in walls.items()}
            plan.sample(race)
    except TimerUnfit as reason:
        return dict.fromkeys(waiting, copy(reason))
    return {workload: _adopt(waiting[workload], series) for workload, series in race.items()}


def _adopt(measurement: Measurement, series: Series) -> TimerUnfit | None:
    if series.unfit or median(series.samples) == 0:
        return series.unfit or NoDeviceWork()
    measurement.timer, measurement.device = series.timer.name, series.samples
    measurement.rounds["device"] = series.rounds or series.samples
    if isinstance(series.timer, TraceTimer):
        measurement.traced = series.timer.traced[-len(series.samples) :]
        measurement.leaves_device = activity.leaves_device(measurement.traced)
    if not series.steady:
        measurement.warnings.append("device time drifted while it was sampled")
    return None


def _measurement(workload: Workload, series: Series) -> Measurement:
    timer = series.timer
    measurement = Measurement(
        timer.name, series.samples, timer.calls, series.warm_up_calls, workload.restoring
    )
    measurement.rounds["wall"] = series.rounds
    # On an accelerator this is mostly the host's launch cost, which wanders without harm.
    if not series.steady and workload.binding.device.kind == "cpu":
        measurement.warnings.append("wall time drifted while it was sampled")
    return measurement


@contextmanager
def undisturbed() -> Iterator[None]:
    """Switch off garbage collection, and any coverage tracer or Python profiler, while inside."""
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
