"""Measuring again, where a first time may be the machine's doing and not the kernel's."""

from __future__ import annotations

import time
from collections.abc import Callable

from kernbench.call.call import Call
from kernbench.engine.outcome import Outcome
from kernbench.results.row import Row

# A slow spell of a shared machine seldom outlasts these seconds; a regression does.
_PAUSES = (0.1, 0.4, 1.0)

Measure = Callable[[Call], list[Outcome]]


def until_believed(
    measure: Measure, call: Call, is_suspect: Callable[[Row], bool]
) -> list[Outcome]:
    """A suspect's latest measurement stands, better or worse, so that no saved time is a best of
    several. The others of its race are measured with it, but cannot become suspects by that.
    """
    kept = {outcome.name: outcome for outcome in measure(call)}
    for pause in _PAUSES:
        suspects = {name for name, o in kept.items() if o.row and is_suspect(o.row)}
        if not suspects:
            break
        time.sleep(pause)
        # What has failed once stays failed: a data race does not show every time.
        for fresh in measure(call.without([n for n, o in kept.items() if o.failure is not None])):
            if fresh.row and fresh.name not in suspects and is_suspect(fresh.row):
                fresh.row = kept[fresh.name].row
            kept[fresh.name] = fresh
    return list(kept.values())
