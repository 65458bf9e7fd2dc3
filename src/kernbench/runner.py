"""The phases of one call, in order."""

from __future__ import annotations

import cProfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any

from kernbench.accuracy.checker import Checker
from kernbench.accuracy.expectation import Expectation
from kernbench.accuracy.reference import Reference
from kernbench.accuracy.verdict import Judge
from kernbench.binding import Binding
from kernbench.contest import Contest
from kernbench.devices.base import Device
from kernbench.settings import Settings
from kernbench.timing import cache_flush, performance, profiling, threads
from kernbench.timing.measurement import Measurement
from kernbench.timing.workload import Workload

# Seconds of further checked calls, in search of a race: around timing, and in place of it.
_REPEATS_AROUND_TIMING = 0.004
_REPEATS_ALONE = 0.05


@dataclass
class Lane:
    """One implementation's way through the phases."""

    binding: Binding
    checker: Checker
    measurement: Measurement | None = None
    python_profile: cProfile.Profile | None = None
    output: Any = None


StandIn = Callable[[list[Lane], Contest, Settings, Sequence[str]], None]
"""Another way to do the warm-up and performance phases."""


def expectations(contest: Contest) -> Callable[[int], Judge] | None:
    """The right answer for each draw, worked out once however often the contest is run."""
    arguments, options = contest.arguments, contest.options
    if (reference := options.reference) is None:
        return None
    return cache(lambda draw: Expectation(Reference(reference, arguments, draw), options))


def run(
    contest: Contest,
    settings: Settings,
    judge_of: Callable[[int], Judge] | None = None,
    labels: Sequence[str] = (),
    stand_in: StandIn | None = None,
) -> list[Lane]:
    """Check, warm up, time, check again. Raises before any time is known if a kernel is wrong.

    `labels` name the implementations' rows for profilers.
    """
    device, arguments = contest.device, contest.arguments
    judges = cache(judge_of) if judge_of else expectations(contest)
    lanes = [Lane(binding, Checker(binding, judges)) for binding in contest.bindings()]
    try:
        with _set_up(device, settings):
            for lane in lanes:
                lane.checker.before_timing(
                    _REPEATS_AROUND_TIMING if settings.timed else _REPEATS_ALONE
                )
        # Once more, for the libraries that first calls have loaded.
        with _set_up(device, settings):
            if settings.timed:
                (stand_in or _time)(lanes, contest, settings, labels)
            for lane in lanes:
                if settings.timed:
                    lane.checker.after_timing(_REPEATS_AROUND_TIMING)
                else:
                    lane.checker.finish()
                lane.output = lane.checker.output
                if lane is not lanes[-1]:
                    lane.output = lane.binding.detached(lane.output)
    except Exception:
        if device.fault() is None:
            arguments.load(0, everything=True)
        raise
    return lanes


@contextmanager
def _set_up(device: Device, settings: Settings) -> Iterator[None]:
    streams = device.active_streams
    with threads.fixed(settings.threads), streams.current() if streams else nullcontext():
        yield


def _time(lanes: list[Lane], contest: Contest, settings: Settings, labels: Sequence[str]) -> None:
    flush = cache_flush.flusher(contest.device) if contest.cache(settings) == "cold" else None
    workloads = [Workload(lane.binding, flush) for lane in lanes]
    estimates = [lane.checker.call_seconds for lane in lanes]
    measurements = performance.measure(workloads, estimates, contest.device, settings)
    for lane, workload, measurement, label in zip(
        lanes, workloads, measurements, labels, strict=True
    ):
        lane.measurement = measurement
        if settings.cprofile_calls:
            lane.python_profile = profiling.python_profile(workload, settings.cprofile_calls)
        if settings.profile_dir:
            profiling.profile(workload, measurement, settings, label)
