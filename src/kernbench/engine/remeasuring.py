"""Measuring again, where a first time may be the machine's fault and not the kernel's."""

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
    """A suspect row is replaced by a later one that is not, or that is faster."""
    kept: dict[str, Outcome] = {}

    def again() -> None:
        # What has failed once stays failed: a data race does not show every time.
        fresh = measure(call.without([name for name, o in kept.items() if o.failure is not None]))
        kept.update((outcome.name, outcome) for outcome in fresh)

    again()
    for pause in _PAUSES:
        earlier = {name: outcome.row for name, outcome in kept.items() if outcome.row}
        suspects = {name for name, row in earlier.items() if is_suspect(row)}
        if not suspects:
            break
        time.sleep(pause)
        again()
        for name, before in earlier.items():
            if now := kept[name].row:
                better = not is_suspect(now) or now.record.time < before.record.time
                kept[name].row = now if name in suspects and better else before
    return list(kept.values())
