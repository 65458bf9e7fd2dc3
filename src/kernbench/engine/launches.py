"""What a row says of a GPU's launches."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import cache
from statistics import median
from typing import Any

from kernbench.results.record import LISTED_LAUNCHES, Record
from kernbench.timing import clocks
from kernbench.timing.cuda import activity
from kernbench.timing.cuda.activity import TracedCall
from kernbench.timing.measurement import Measurement

_LISTED_RESOURCES = 8


def add(made: Record, measurement: Measurement) -> None:
    made.host_bound = clocks.is_host_bound(measurement.gpu_medians)
    if traced := measurement.traced:
        made.launches = median(call.launches for call in traced)
        made.span = median(call.span for call in traced)
        made.overlap = median(call.overlap for call in traced)
        made.breakdown = breakdown(traced)


def breakdown(traced: Sequence[TracedCall]) -> list[dict[str, Any]]:
    """List the longest kinds of launch in these calls, as a row saves them."""
    parts = activity.breakdown(traced)
    longest = sorted(parts, key=lambda part: -part[2])[:LISTED_LAUNCHES]
    return [
        {"name": _demangled(name), "count": count, "time": seconds}
        | {"resources": _resources(traced, name)}
        for name, count, seconds in parts
        if (name, count, seconds) in longest
    ]


def _resources(traced: Sequence[TracedCall], name: str) -> list[dict[str, Any]]:
    launches = (each for call in traced for each in call.activities if each.name == name)
    distinct = sorted({each.resources for each in launches if each.resources})
    return [
        each._asdict() | {"grid": list(each.grid), "block": list(each.block)}
        for each in distinct[-_LISTED_RESOURCES:]
    ]


@cache
def _demangled(name: str) -> str:
    if not name.startswith("_Z"):
        return name
    try:
        demangle, free = ctypes.CDLL("libstdc++.so.6").__cxa_demangle, ctypes.CDLL(None).free
    except (OSError, AttributeError, TypeError):
        return name
    demangle.restype = ctypes.c_void_p
    text = ctypes.c_void_p(demangle(name.encode(), None, None, None))
    if not text:
        return name
    readable = ctypes.string_at(text).decode()
    free(text)
    return readable.removeprefix("void ")[:200]
