"""Timing a GPU kernel at the clock speed that the card settles to under that kernel's own load."""

from __future__ import annotations

from statistics import median
from time import perf_counter

from kernbench.timing import choice
from kernbench.timing.measurement import Measurement
from kernbench.timing.timer import Timer, TimerUnfit
from kernbench.timing.wall import WallTimer
from kernbench.timing.workload import Workload

# A card lowers its clock within a second of meeting its power limit, and then as it heats up.
_LEAST_SETTLING, _MOST_SETTLING = 2.0, 10.0
_WINDOW, _WINDOWS_COMPARED, _SETTLED = 0.25, 3, 0.005
# Even short pauses let the clock rise, so a sample is a batch of calls with no wait between them.
_BATCH_SECONDS, _LARGEST_BATCH = 0.02, 100
_SAMPLED_SECONDS, _FEWEST_BATCHES, _MOST_BATCHES = 1.0, 5, 200


def measure_again(workload: Workload, measurement: Measurement) -> None:
    """Replace a burst's samples by those under steady load. Its trace of launches is kept."""
    seconds, measurement.sustained = median(measurement.wall), True
    if not _settle(workload, seconds):
        measurement.warnings.append("the GPU was still slowing down under this load")
    calls = (
        1 if workload.needs_reset else max(1, min(_LARGEST_BATCH, int(_BATCH_SECONDS / seconds)))
    )
    batch, count = workload.batched(calls), round(_SAMPLED_SECONDS / (calls * seconds))
    count = max(_FEWEST_BATCHES, min(_MOST_BATCHES, count))

    def sample(timer: Timer) -> list[float]:
        return [each / calls for each in timer.take(count)]

    measurement.wall = measurement.rounds["wall"] = sample(WallTimer(batch))
    measurement.calls_per_sample = calls
    if not measurement.device:
        return
    try:
        with choice.device_timer(measurement.timer, workload.binding.device) as make:
            timer = make(batch, calls * seconds)
            # Starting the timer has let the card rest.
            _load(workload, 2 * _WINDOW, seconds)
            measurement.device = measurement.rounds["device"] = sample(timer)
    except TimerUnfit as reason:
        measurement.timer, measurement.device, measurement.traced = WallTimer.name, [], []
        measurement.warnings.append(f"{reason}; this is wall time")


def _settle(workload: Workload, call_seconds: float) -> bool:
    """Load the card until its speed settles, and say whether it did so in time."""
    start, rates = perf_counter(), []
    while (elapsed := perf_counter() - start) < _MOST_SETTLING:
        rates.append(call_seconds := _load(workload, _WINDOW, call_seconds))
        late, early = rates[-_WINDOWS_COMPARED:], rates[-2 * _WINDOWS_COMPARED : -_WINDOWS_COMPARED]
        if elapsed >= _LEAST_SETTLING and early and median(late) <= (1 + _SETTLED) * median(early):
            return True
    return False


def _load(workload: Workload, seconds: float, call_seconds: float) -> float:
    """Keep the card busy for about so long. Gives the seconds per call."""
    calls, start = max(1, round(seconds / call_seconds)), perf_counter()
    workload.run(calls)
    return (perf_counter() - start) / calls
