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


def time_in_turns(
    workers: Sequence[CheckoutWorker], row: str, timer: str, limit: float
) -> PairedTiming:
    """Time a row until a change of `limit` would show. Raises TimerUnfit if `timer` cannot."""
    placements: list[Placement] = []
    calls: list[int] = []
    slowest, start = 0.0, perf_counter()
    while not _is_enough(placements, limit, perf_counter() - start, slowest):
        order = {"do": "place", "row": row, "seed": random.getrandbits(32), "timer": timer}
        timers = [_ask(worker, **order)["timer"] for worker in workers]
        if not calls:
            calls, slowest = _calibrate(workers)
            start = perf_counter()
        placements.append(_rounds(workers, calls, slowest))
    blocks = [pair for rounds in placements for pair in rounds]
    base, head = (median(s for block in side for s in block) for side in zip(*blocks, strict=True))
    found = paired.typical(placements), paired.average(placements)
    return PairedTiming((timers[0], timers[1]), (base, head), *found)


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
