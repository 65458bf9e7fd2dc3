"""Placing a measurement under the machine's ceilings."""

from __future__ import annotations

from typing import Any


def place(
    seconds: float,
    nbytes: float,
    flops: float | None,
    bandwidth: float | None,
    peak_flops: float | None,
    in_cache: bool,
) -> dict[str, Any]:
    """The ceiling that the kernel is nearest to, and the fraction of it reached.

    Data that stays in the cache says nothing about memory, so it gets no fraction of bandwidth.
    """
    fractions = {}
    if bandwidth and nbytes and not in_cache:
        fractions["memory"] = nbytes / seconds / bandwidth
    if peak_flops and flops:
        fractions["compute"] = flops / seconds / peak_flops
    bound = max(fractions, key=fractions.__getitem__, default=None)
    ceilings = {"bandwidth": bandwidth, "peak_flops": peak_flops}
    return {"bound": bound, "fraction": fractions.get(bound or ""), "in_cache": in_cache} | ceilings
