"""When warm-up ends and when sampling stops. Only timers and a clock come in."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field
from statistics import median

from kernbench.config.settings import Settings
from kernbench.support.stats import median_interval
from kernbench.timing.timer import Timer, TimerUnfit

Clock = Callable[[], float]

SAMPLE_SECONDS = 3e-4
_TURN_SECONDS = 4e-3
LONG_CALL = 0.05
_WARM_UP_LIMIT = 0.5
_STILL_FALLING = 0.97
_DRIFT = 1.25
_PRECISION = 0.005
_ENOUGH_FOR_AN_INTERVAL = 8
MOST_SAMPLES = 100_000


@dataclass(frozen=True)
class Pace:
    """Seconds of wall time: the least to warm up and sample for, and the most to sample for."""

    warm_up: float
    least: float
    most: float


# A CPU shared with others changes speed within milliseconds; a GPU does not.
HOST_PACE = Pace(warm_up=0.003, least=0.015, most=0.022)
# A time that will be set against another run's is worth sampling through more of those changes.
COMPARED_HOST_PACE = Pace(warm_up=0.005, least=0.04, most=0.07)
ACCELERATOR_PACE = Pace(warm_up=0.001, least=0.002, most=0.004)


@dataclass(eq=False)
class Series:
    """The samples of one timer."""

    timer: Timer
    call_seconds: float
    samples: list[float] = field(default_factory=list)
    probes: list[float] = field(default_factory=list)
    """The host's speed after each turn."""
    rounds: list[float] = field(default_factory=list)
    """In a race, the time of each block."""
    warm_up_calls: int = 0
    spent: float = 0.0
    steady: bool = True
    unfit: TimerUnfit | None = None
    restarts: int = 0


def warm_up(series: Series, settings: Settings, pace: Pace, clock: Clock) -> None:
    """Call until times stop falling, and size the samples. The first call is long past."""
    timer = series.timer
    if settings.warmup is not None:
        if settings.warmup:
            timer.resize(settings.warmup, exactly=True)
            series.call_seconds = median(timer.take(settings.warmup // timer.calls))
        series.warm_up_calls = settings.warmup
    elif series.call_seconds < LONG_CALL:
        limit = _WARM_UP_LIMIT if settings.max_time is None else settings.max_time / 2
        start, best = clock(), math.inf
        while True:
            timer.resize(_calls_per_sample(series.call_seconds))
            window = timer.take(3 if series.call_seconds < _TURN_SECONDS / 8 else 1)
            series.warm_up_calls += len(window) * timer.calls
            series.call_seconds, elapsed = median(window), clock() - start
            settled = series.call_seconds >= _STILL_FALLING * best and elapsed >= pace.warm_up
            if settled or elapsed >= limit:
                break
            best = min(best, series.call_seconds)
    calls = _calls_per_sample(series.call_seconds)
    if settings.repeat is None:
        timer.resize(calls)
    else:
        most = max(1, min(calls, settings.repeat // 30))
        timer.resize(next(n for n in range(most, 0, -1) if settings.repeat % n == 0), exactly=True)


def sample(
    series: Series,
    settings: Settings,
    pace: Pace,
    clock: Clock,
    probe: Callable[[], float] | None = None,
) -> None:
    """Sample an implementation that is timed alone, until there are enough samples."""
    while count := _next_turn(series, settings, pace):
        take(series, count, clock)
        if probe:
            series.probes.append(probe())


def take(series: Series, count: int, clock: Clock) -> list[float]:
    start, taken = clock(), []
    try:
        taken = series.timer.take(count)
    except TimerUnfit as reason:
        series.unfit = copy(reason)  # Without its traceback, which holds the call's arrays.
    series.samples += taken
    series.spent += clock() - start
    return taken


def budget(series: Series, settings: Settings, pace: Pace) -> float:
    """The most seconds to sample for. Slower kernels get longer, for the same number of samples."""
    if settings.max_time is not None:
        return settings.max_time
    return max(pace.most, min(1.0, series.call_seconds * pace.most / 1e-3))


def has_sped_up(series: Series) -> bool:
    """Whether late samples are far faster than early ones. Sets `steady` for drift either way."""
    third = len(series.samples) // 3
    if third < 3:
        return False
    early, late = median(series.samples[:third]), median(series.samples[-third:])
    series.steady = early <= _DRIFT * late and late <= _DRIFT * early
    return early > _DRIFT * late


def is_precise(samples: Sequence[float]) -> bool:
    """Whether the median of `samples` is known well enough for sampling to stop."""
    middle, low, high = median_interval(samples)
    return len(samples) >= _ENOUGH_FOR_AN_INTERVAL and (high - low) / 2 <= _PRECISION * middle


def _calls_per_sample(call_seconds: float) -> int:
    return max(1, round(SAMPLE_SECONDS / max(call_seconds, 1e-9)))


def _next_turn(series: Series, settings: Settings, pace: Pace) -> int:
    """How many samples to take next: 0 when there are enough."""
    taken, timer = len(series.samples), series.timer
    if series.unfit:
        return 0
    each = series.spent / taken if taken else max(series.call_seconds * timer.calls, 5e-5)
    turn = max(1, round(min(_TURN_SECONDS, pace.least) / max(each, 1e-6)))
    if settings.repeat is not None:
        return min(turn, settings.repeat // timer.calls - taken)
    turn = turn if taken else min(turn, _ENOUGH_FOR_AN_INTERVAL)
    most = budget(series, settings, pace)
    if taken < settings.min_rounds:
        return turn if series.spent < most else min(turn, settings.min_rounds - taken)
    enough = series.spent >= most or taken >= MOST_SAMPLES
    if not enough and (series.spent < pace.least or not is_precise(series.samples)):
        return turn
    return turn if _restart_after_drift(series, settings) else 0


def _restart_after_drift(series: Series, settings: Settings) -> bool:
    """Discard early samples as warm-up, once, if they were far slower. Says whether it did."""
    exact_counts = settings.warmup is not None or settings.max_time is not None
    if not has_sped_up(series) or series.restarts or exact_counts:
        return False
    third = len(series.samples) // 3
    series.restarts += 1
    series.warm_up_calls += 2 * third * series.timer.calls
    series.spent *= 1 - 2 * third / len(series.samples)
    del series.samples[: 2 * third]
    return True
