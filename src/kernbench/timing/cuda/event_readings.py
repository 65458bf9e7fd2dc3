"""Whether a pair of CUDA events saw a call's work, judged from their readings alone."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

# What a launch and a wait add to the wall clock, and what a wait for an idle device takes at most.
_ROUND_TRIP = 20e-6
_IDLE_WAIT = 10e-6
_SLACK = 0.1
# The shortest launch adds 1.5 us to an empty pair. A busy card adds up to 1 us to some readings.
_LEAST_WORK = 0.9e-6


class EventReading(NamedTuple):
    """The times of one call between two events, in seconds."""

    between_events: float
    launching: float
    """The host's time to queue the work."""
    left_over: float
    """The wait for the whole device, once the second event has passed."""


def why_unfit(readings: Sequence[EventReading], empty_pair: float, wall: float) -> str | None:
    """Why events misread this call, if they do. `wall` is an ungated call and the wait for it."""
    between, launching, left_over = map(median, zip(*readings, strict=True))
    unexplained = wall > (1 + _SLACK) * (between + launching) + _ROUND_TRIP
    # Waiting for another process's turn also lengthens the wall time, but leaves nothing running.
    if unexplained and left_over > _SLACK * between + _IDLE_WAIT:
        return "events miss some of the work, which may be on another stream"
    if min(reading.between_events for reading in readings) < empty_pair + _LEAST_WORK:
        return "events saw no work on the current stream"
    return None
