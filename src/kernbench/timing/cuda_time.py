"""Adding device time to measurements, by the best timer that suits each kernel."""

from __future__ import annotations

from statistics import median
from time import perf_counter

from kernbench.devices import instruments
from kernbench.errors import DeviceError
from kernbench.settings import Settings
from kernbench.timing import cupti_session, sampling
from kernbench.timing.events import EventTimer
from kernbench.timing.measurement import Measurement
from kernbench.timing.sampling import Series
from kernbench.timing.timer import TimerUnfit
from kernbench.timing.trace import TraceTimer
from kernbench.timing.workload import Workload

Lane = tuple[Workload, Measurement]


def add_device_time(lanes: list[Lane], settings: Settings) -> None:
    if settings.timer == "trace" or (
        settings.timer == "auto" and not cupti_session.why_unavailable()
    ):
        failures = _by_trace(lanes, settings)
        for (_, measurement), reason in failures:
            if settings.timer == "trace":
                raise DeviceError(f"the trace timer failed: {reason}; try --kernbench-timer=events")
            measurement.warnings.append(f"not traced: {reason}")
        lanes = [lane for lane, _ in failures]
    _by_events(lanes, settings)


def _by_trace(lanes: list[Lane], settings: Settings) -> list[tuple[Lane, str]]:
    """Returns the lanes that could not be traced, each with the reason."""
    instruments.kernel("mark")
    try:
        with cupti_session.attached(lanes[0][0].synchronize) as collect:
            timers = [TraceTimer(workload, collect) for workload, _ in lanes]
            racers = [Series(t, median(m.wall)) for t, (_, m) in zip(timers, lanes, strict=True)]
            sampling.sample(racers, settings, sampling.ACCELERATOR_PACE, perf_counter)
    except TimerUnfit as reason:
        return [(lane, str(reason)) for lane in lanes]
    failures = []
    for lane, timer, series in zip(lanes, timers, racers, strict=True):
        if series.unfit:
            failures.append((lane, series.unfit))
        elif median(series.samples) == 0:
            lane[1].warnings.append("no work ran on the GPU; this is wall time")
        else:
            _adopt(lane[1], series)
            lane[1].traced = timer.traced[-len(series.samples) :]
    return failures


def _by_events(lanes: list[Lane], settings: Settings) -> None:
    walls = [median(measurement.wall) for _, measurement in lanes]
    racers = [Series(EventTimer(w, wall), wall) for (w, _), wall in zip(lanes, walls, strict=True)]
    sampling.sample(racers, settings, sampling.ACCELERATOR_PACE, perf_counter)
    for (_, measurement), series in zip(lanes, racers, strict=True):
        if series.unfit:
            measurement.warnings.append(f"{series.unfit}; this is wall time")
        else:
            _adopt(measurement, series)


def _adopt(measurement: Measurement, series: Series) -> None:
    measurement.timer, measurement.device = series.timer.name, series.samples
    if not series.steady:
        measurement.warnings.append("device time drifted while it was sampled")
