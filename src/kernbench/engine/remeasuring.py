"""Measuring again, where a first time may be the machine's fault and not the kernel's."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import cache

from kernbench.call.call import Call
from kernbench.config.settings import Settings
from kernbench.engine.outcome import Outcome
from kernbench.results.record import Record
from kernbench.results.row import Row
from kernbench.timing.host_speed import SLOWED, HostSpeed

# A slow spell of a shared machine seldom outlasts these seconds; a regression does.
_PAUSES = (0.1, 0.4, 1.0)
_TRIES_FOR_FULL_SPEED = 4

Measure = Callable[[Call], list[Outcome]]


def until_believed(
    measure: Measure, call: Call, settings: Settings, is_suspect: Callable[[Row], bool]
) -> list[Outcome]:
    """A suspect row is replaced by a later one that is not, or that is faster."""
    kept: dict[str, Outcome] = {}

    def again() -> list[Outcome]:
        # What has failed once stays failed: a data race does not show every time.
        fresh = measure(call.without([name for name, o in kept.items() if o.failure is not None]))
        kept.update((outcome.name, outcome) for outcome in fresh)
        return fresh

    _at_full_speed(again, call, settings)
    for pause in _PAUSES:
        earlier = {name: outcome.row for name, outcome in kept.items() if outcome.row}
        suspects = {name for name, row in earlier.items() if is_suspect(row)}
        if not suspects:
            break
        time.sleep(pause)
        _at_full_speed(again, call, settings)
        for name, before in earlier.items():
            if now := kept[name].row:
                better = not is_suspect(now) or now.record.time < before.record.time
                kept[name].row = now if name in suspects and better else before
    return list(kept.values())


def _at_full_speed(measure: Callable[[], list[Outcome]], call: Call, settings: Settings) -> None:
    patient = settings.waits_for_full_speed and call.device.kind == "cpu"
    patient = patient and settings.max_time is None and settings.repeat is None
    for attempt in range(_TRIES_FOR_FULL_SPEED):
        at_full_speed = patient and _host_speed().wait_for_full_speed()
        if attempt and not at_full_speed:
            return
        slowed = [_note_speed(outcome.row.record) for outcome in measure() if outcome.row]
        if not (at_full_speed and any(slowed)):
            return


def _note_speed(record: Record) -> bool:
    """Warn on a row that was timed while the processor ran slow, and say whether it was."""
    if "probe" not in record.conditions:
        return False
    _, slow = record.conditions["probe"]
    _host_speed().note(slow)
    if slowed := bool(slow > SLOWED * _host_speed().best):
        record.warnings.append("the processor ran well below its best speed")
    return slowed


@cache
def _host_speed() -> HostSpeed:
    return HostSpeed()
