"""Timing one row in both workers, in turns."""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from time import perf_counter

from kernbench.ab.worker_pair import CheckoutWorker
from kernbench.regression import paired
from kernbench.regression.paired import Estimate, Placement
from kernbench.results.gpu_work import Launch
from kernbench.timing.timer import NoDeviceWork, TimerUnfit
from kernbench.workers.channel import Message

_SAMPLE_SECONDS = 60e-6
_SAMPLES_IN_A_BLOCK = (3, 4, 5)
_ROUNDS = 4
_PLACEMENTS = 8
_MOST_SECONDS = 0.25
# Enough for a slow call in ten to be in every placement.
_CALLS_IN_A_PLACEMENT = 20
_SLOW_CALL, _VERY_SLOW_CALL = 5e-3, 0.1


class Interrupted(Exception):
    """A worker's test ended while it was being timed."""


@dataclass(frozen=True)
class PairedTiming:
    """One row as one pair of workers timed it. Pairs of values are the base's and the head's."""

    timers: tuple[str, str]
    seconds: tuple[float, float]
    typical: Estimate
    average: Estimate
    launches: tuple[list[Launch], list[Launch]]
    leaves_device: bool
    """Whether the head's trace shows it copy from or to the host, or wait for the device."""


@dataclass(frozen=True)
class LoneTiming:
    """A row that only one side has, as one worker timed it."""

    seconds: float
    leaves_device: bool


def time_in_turns(
    workers: Sequence[CheckoutWorker], row: str, timer: str, limit: float
) -> PairedTiming:
    """Time a row until a change of `limit` would show. Raises TimerUnfit if `timer` cannot."""
    placements: list[Placement] = []
    calls: list[int] = []
    slowest, start = 0.0, perf_counter()
    while not _is_enough(placements, limit, perf_counter() - start, slowest):
        timers = _place(workers, row, timer)
        if not calls:
            calls, slowest = _calibrate(workers)
            start = perf_counter()
        placements.append(_rounds(workers, calls, slowest))
    return _summary(placements, timers, _traces(workers))


def time_under_load(workers: Sequence[CheckoutWorker], row: str, timer: str) -> PairedTiming:
    """Time a row with `sustained=`. In a turn, one side has the GPU until that has settled."""
    placements: list[Placement] = []
    # Each side goes first once, so that the card's heating up cancels.
    for first in random.sample([0, 1], 2):
        timers = _place(workers, row, timer)
        # A short block shows whether the timer suits the kernel, and what that launches.
        for worker in workers:
            _block(worker, calls=1, samples=3, warm=True)
        traces = _traces(workers)
        turns = {s: _ask(workers[s], do="sustain")["samples"] for s in (first, 1 - first)}
        placements.append([(turns[0], turns[1])])
    return _summary(placements, timers, traces)


def time_alone(worker: CheckoutWorker, row: str, timer: str, is_sustained: bool) -> LoneTiming:
    """Time a row that only one side has."""
    _place([worker], row, timer)
    [calls], seconds = _calibrate([worker])
    if is_sustained:
        [trace] = _traces([worker])
        return LoneTiming(_ask(worker, do="sustain")["samples"][0], trace["leaves_device"])
    samples: list[float] = []
    for _ in range(_PLACEMENTS if seconds < _VERY_SLOW_CALL else 1):
        _place([worker], row, timer)
        samples += _block(worker, calls, _ROUNDS, warm=seconds < _SLOW_CALL)
    [trace] = _traces([worker])
    return LoneTiming(median(samples), trace["leaves_device"])


def _place(workers: Sequence[CheckoutWorker], row: str, timer: str) -> list[str]:
    """Have the workers move a row's arrays alike, and give the names of their timers."""
    order = {"do": "place", "row": row, "seed": random.getrandbits(32), "timer": timer}
    return [_ask(worker, **order)["timer"] for worker in workers]


def _traces(workers: Sequence[CheckoutWorker]) -> list[Message]:
    """Ask each worker what its present timer has traced: `launches` and `leaves_device`."""
    return [_ask(worker, do="launches") for worker in workers]


def _summary(placements: list[Placement], timers: list[str], traces: list[Message]) -> PairedTiming:
    blocks = [pair for rounds in placements for pair in rounds]
    base, head = (median(s for block in side for s in block) for side in zip(*blocks, strict=True))
    found = paired.typical(placements), paired.average(placements)
    launches, leaves = (traces[0]["launches"], traces[1]["launches"]), traces[1]["leaves_device"]
    return PairedTiming((timers[0], timers[1]), (base, head), *found, launches, leaves)


def _is_enough(placements: list[Placement], limit: float, spent: float, slowest: float) -> bool:
    if slowest > _VERY_SLOW_CALL:
        return len(placements) >= 3
    if len(placements) < _PLACEMENTS:
        return False
    found = paired.typical(placements), paired.average(placements)
    return spent > _MOST_SECONDS or paired.is_measured_enough(*found, limit)


def _calibrate(workers: Sequence[CheckoutWorker]) -> tuple[list[int], float]:
    """Give the calls in a sample for each worker, and the slower one's seconds per call."""
    seconds = []
    for worker in workers:
        (one,) = _block(worker, calls=1, samples=1, warm=False)
        if one < _SLOW_CALL:
            one = min(_block(worker, calls=_calls_for(one), samples=5, warm=True))
        seconds.append(one)
    # Equal blocks carry equal overheads, but a side 100 times slower need not be waited for.
    alike = max(seconds) < 2 * min(seconds)
    return [_calls_for(min(seconds) if alike else one) for one in seconds], max(seconds)


def _rounds(workers: Sequence[CheckoutWorker], calls: list[int], slowest: float) -> Placement:
    quick = slowest < _SLOW_CALL
    count = _ROUNDS if slowest < _VERY_SLOW_CALL else 2
    firsts = random.sample([0, 1] * (count // 2), count)
    rounds = []
    for first in firsts:
        # Blocks differ in length, so that no slow call can always fall on the untimed one.
        samples = random.choice(_SAMPLES_IN_A_BLOCK) if quick else 2 if count == _ROUNDS else 1
        if quick and min(calls) * samples * count < _CALLS_IN_A_PLACEMENT:
            samples += 1
        blocks = {s: _block(workers[s], calls[s], samples, warm=quick) for s in (first, 1 - first)}
        rounds.append((blocks[0], blocks[1]))
    return rounds


def _calls_for(seconds: float) -> int:
    return max(1, round(_SAMPLE_SECONDS / seconds))


def _block(worker: CheckoutWorker, calls: int, samples: int, warm: bool) -> list[float]:
    taken: list[float] = _ask(worker, do="time", calls=calls, samples=samples, warm=warm)["samples"]
    if min(taken) <= 0:
        raise NoDeviceWork
    return taken


def _ask(worker: CheckoutWorker, **order: object) -> Message:
    worker.send(**order)
    if (reply := worker.receive())["event"] != "reply":
        raise Interrupted
    if "unfit" in reply:
        raise TimerUnfit(reply["unfit"])
    return reply
