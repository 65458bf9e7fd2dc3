"""Sampling a race in rounds: one short block of each implementation, in shuffled order.

A change in the machine's speed then meets both blocks of a pair, and cancels in their ratio.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from statistics import fmean

from kernbench.config.settings import Settings
from kernbench.support.stats import paired_change
from kernbench.timing import sampling
from kernbench.timing.sampling import Clock, Pace, Series

# The most is spent only while a ratio is still in doubt.
HOST_RACE_PACE = Pace(warm_up=0.005, least=0.03, most=0.2)
ACCELERATOR_RACE_PACE = Pace(warm_up=0.001, least=0.005, most=0.04)
# An interval from fewer rounds is too often narrow by luck.
_FEWEST_ROUNDS = 12
_MOST_SINGLE_CALLS = 12
# Filling the caches again is under 1% of a call this long.
_NEEDS_NO_WARMING = 0.03
_SHORT_CALL = 1e-3
# A probe takes half a block's time.
_ROUNDS_BETWEEN_PROBES = 4
# Half an interval this wide keeps 99 in 100 races within 2%, even where it is a lucky estimate.
_SHARP = 0.006


def sample(
    race: Sequence[Series],
    settings: Settings,
    pace: Pace,
    clock: Clock,
    baseline: Series,
    probe: Callable[[], float] | None = None,
) -> None:
    """Sample a race in rounds. A series with enough leaves for good, so rounds pair by number."""
    rng, running, latest = random.Random(), list(race), None
    rounds, next_review = 0, 1.0
    while running:
        rng.shuffle(running)
        for series in running:
            _take_block(series, settings, clock, rng, is_warm=series is latest)
            latest = series
        if probe and rounds % _ROUNDS_BETWEEN_PROBES == 0:
            speed, latest = probe(), None
            for series in running:
                series.probes.append(speed)
        rounds += 1
        running = [series for series in running if not _is_spent(series, settings, pace)]
        if rounds >= next_review and settings.repeat is None:
            running, next_review = _in_doubt(running, race, settings, pace, baseline), rounds * 1.2
            latest = None
    for series in race:
        sampling.has_sped_up(series)


def _block_time(samples: Sequence[float]) -> float:
    """The mean of the middle half, which unlike a median is finer than the clock's tick."""
    quarter = (len(samples) + 1) // 4
    return fmean(sorted(samples)[quarter : len(samples) - quarter])


def _take_block(
    series: Series, settings: Settings, clock: Clock, rng: random.Random, is_warm: bool
) -> None:
    timer, start = series.timer, clock()
    count = round(sampling.SAMPLE_SECONDS / (series.call_seconds * timer.calls or 1e-9))
    count = max(1, min(count, _MOST_SINGLE_CALLS))
    if settings.repeat is not None:
        wanted = settings.repeat // timer.calls
        count = min(count, max(1, wanted // _FEWEST_ROUNDS), wanted - len(series.samples))
    # Whoever asks for an exact number of warm-up calls gets no more.
    if not is_warm and settings.warmup is None and series.call_seconds < _NEEDS_NO_WARMING:
        # A number that varies, so that no slow call can always be among the untimed ones.
        timer.warm_caches(rng.choice((2, 3) if series.call_seconds < _SHORT_CALL else (1, 1, 2)))
        series.spent += clock() - start
    if taken := sampling.take(series, count, clock):
        series.rounds.append(max(_block_time(taken), 1e-12))


def _is_spent(series: Series, settings: Settings, pace: Pace) -> bool:
    taken = len(series.samples)
    if series.unfit or settings.repeat is not None:
        return bool(series.unfit) or taken * series.timer.calls >= (settings.repeat or 0)
    # Warming takes as long again as the samples do.
    most = sampling.budget(series, settings, pace) * (2 if settings.max_time is None else 1)
    has_fewest = len(series.rounds) >= settings.min_rounds
    return has_fewest and (series.spent >= most or taken >= sampling.MOST_SAMPLES)


def _in_doubt(
    running: list[Series], race: Sequence[Series], settings: Settings, pace: Pace, baseline: Series
) -> list[Series]:
    """The series whose ratio to the baseline or to the leader is not yet sharp, and those two."""
    timed = [series for series in race if series.rounds]
    if not running:
        return []
    leader = min(timed, key=lambda series: _block_time(series.rounds))
    anchors = [a for a in (baseline if baseline.rounds else timed[0], leader) if a in running]
    fewest = max(settings.min_rounds, _FEWEST_ROUNDS)
    wanted = [
        series for series in running if series.spent < pace.least or len(series.rounds) < fewest
    ]
    wanted += [s for s in running if not all(s is a or _is_sharp(a, s) for a in anchors)]
    return [series for series in running if series in wanted or (wanted and series in anchors)]


def _is_sharp(base: Series, other: Series) -> bool:
    """Whether more rounds would be wasted. Nobody needs the third digit of a large ratio."""
    middle, low, high = paired_change(base.rounds, other.rounds)
    return (high - low) / 2 <= max(_SHARP, abs(middle) / 25)
