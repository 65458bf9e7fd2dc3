"""Arithmetic on a trace of GPU activity. Times are in the trace's own ticks."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from kernbench.timing.timer import TimerUnfit

MARK, GATE = "kernbench_mark", "kernbench_gate"
WAIT = "wait"
"""The name of a record of the host's waiting for the device. Only its `order` counts."""
_TRANSFERS = ("memcpy HTOD", "memcpy DTOH")
# Within this, a disagreement between the clocks is the jitter of the marks themselves.
_CLOCKS_AGREE = 0.003


class Resources(NamedTuple):
    """What one launch of a kernel was given."""

    registers: int
    """For each thread."""
    shared_bytes: int
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    local_bytes: int | None
    """A thread's local memory, which holds what is spilled, or None if that is not known."""


class Activity(NamedTuple):
    """One kernel, copy or memset."""

    start: int
    end: int
    name: str
    order: int = 0
    """The place, among all calls of CUDA, of the one that queued it."""
    resources: Resources | None = None
    is_graph_node: bool = False


@dataclass(frozen=True)
class TracedCall:
    """One call, in seconds. `parts` has the count and total time of each kind of launch."""

    busy: float
    span: float
    overlap: float
    """For how long a copy from or to the host ran beside other work."""
    parts: dict[str, tuple[int, float]]
    leaves_device: bool = False
    """Whether it copies from or to the host, or waits for the device between two launches."""
    activities: Sequence[Activity] = ()
    """Its records, in the order of their starts."""
    tick: float = 1e-9
    """The seconds in one of the trace's ticks."""

    @property
    def launches(self) -> int:
        return sum(count for count, _ in self.parts.values())


def calls(trace: Iterable[Activity], count: int, marks_apart_ns: int) -> list[TracedCall]:
    """Split a trace in which a pair of marks encloses each of `count` calls.

    `marks_apart_ns` is the time from the first mark to the last by the GPU's own clock. It sets
    the length of a tick, which is not 1 ns once another profiler has given CUPTI its clock.
    """
    trace = list(trace)
    ordered = sorted((each for each in trace if each.name != WAIT), key=lambda each: each[:4])
    waits = sorted(each.order for each in trace if each.name == WAIT)
    marks = [index for index, activity in enumerate(ordered) if activity.name == MARK]
    if len(marks) != 2 * count or any(not 0 < a.start <= a.end for a in ordered):
        raise TimerUnfit("the activity trace lost records")
    ticks = ordered[marks[-1]].start - ordered[marks[0]].start
    if ticks <= 0 or marks_apart_ns <= 0:
        raise TimerUnfit("the activity trace's clock could not be verified")
    scale = marks_apart_ns / ticks
    if abs(scale - 1) < _CLOCKS_AGREE + 1500 / marks_apart_ns:
        scale = 1.0
    pairs = zip(marks[::2], marks[1::2], strict=True)
    return [
        _summarise(ordered[opening + 1 : closing], waits, scale * 1e-9)
        for opening, closing in pairs
    ]


def busy_ticks(activities: Iterable[Activity]) -> int:
    """The length of the union of `activities`: overlap counts once, and gaps not at all."""
    total = reached = 0
    for start, end in sorted(each[:2] for each in activities):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total


def leaves_device(traced: Sequence[TracedCall]) -> bool:
    """Whether at least half of these calls leave the device."""
    return median(call.leaves_device for call in traced) > 0


def breakdown(traced: Sequence[TracedCall]) -> list[tuple[str, float, float]]:
    """Name, launches per call and median seconds per call of each kind, in launch order."""
    names = dict.fromkeys(name for call in traced for name in call.parts)
    rows = []
    for name in names:
        counts, seconds = zip(*(call.parts.get(name, (0, 0.0)) for call in traced), strict=True)
        rows.append((name, sum(counts) / len(counts), median(seconds)))
    return rows


def _summarise(activities: Sequence[Activity], waits: list[int], tick: float) -> TracedCall:
    durations: defaultdict[str, list[int]] = defaultdict(list)
    for each in activities:
        durations[each.name].append(each.end - each.start)
    span = max(a.end for a in activities) - activities[0].start if activities else 0
    parts = {name: (len(ticks), sum(ticks) * tick) for name, ticks in durations.items()}
    busy = busy_ticks(activities)
    copying = busy_ticks(a for a in activities if a.name in _TRANSFERS)
    working = busy_ticks(a for a in activities if a.name not in _TRANSFERS) if copying else busy
    orders = [each.order for each in activities] or [0]
    has_waited = bisect_right(waits, min(orders)) < bisect_left(waits, max(orders))
    overlap, leaves_device = copying + working - busy, has_waited or copying > 0
    return TracedCall(
        busy * tick, span * tick, overlap * tick, parts, leaves_device, activities, tick
    )
