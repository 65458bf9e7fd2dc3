"""Measuring again, where a first time may be the machine's doing and not the kernel's."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import NamedTuple

from kernbench.call.call import Call
from kernbench.engine.outcome import Outcome
from kernbench.regression import judge
from kernbench.results.row import Row

# A slow spell of a shared machine seldom outlasts these seconds; a regression does.
_PAUSES = (0.1, 0.4, 1.0)


class Suspicion(NamedTuple):
    """A reason to measure a row again."""

    baseline_probe: float | None = None
    """The processor's speed when the row's baseline was measured."""
    is_in_doubt: bool = False
    """Whether the processor's speed could change the verdict, and so is worth waiting for."""


Measure = Callable[[Call, Suspicion], list[Outcome]]
Suspect = Callable[[Row], Suspicion | None]


def if_over_budget(row: Row) -> Suspicion | None:
    return Suspicion() if judge.over_budget(row) else None


def until_believed(measure: Measure, call: Call, is_suspect: Suspect) -> list[Outcome]:
    """Measure a call, and again after each pause for as long as one of its rows is a suspect.

    A suspect's latest measurement stands, better or worse, so that no saved time is a best of
    several. The others of its race are measured with it, but cannot become suspects by that.
    """
    kept = {outcome.name: outcome for outcome in measure(call, Suspicion())}
    for pause in _PAUSES:
        suspects = {n: found for n, o in kept.items() if o.row and (found := is_suspect(o.row))}
        if not suspects:
            break
        time.sleep(pause)
        # What has failed once stays failed: a data race does not show every time.
        right = call.without([n for n, o in kept.items() if o.failure is not None])
        for fresh in measure(right, max(suspects.values(), key=lambda s: s.is_in_doubt)):
            if fresh.row and fresh.name not in suspects and is_suspect(fresh.row):
                fresh.row = kept[fresh.name].row
            kept[fresh.name] = fresh
    return list(kept.values())
