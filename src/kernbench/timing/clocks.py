"""Which of a row's two clocks it is ranked by, and its budget applies to."""

from __future__ import annotations

from collections.abc import Mapping


def is_host_bound(seconds: Mapping[str, float]) -> bool:
    """Whether the device is busy for less than half of a call, given the time on each clock."""
    return "device" in seconds and seconds["device"] < seconds["wall"] / 2


def deciding(
    seconds: Mapping[str, float], named: str | None, *, leaves_device: bool, is_sustained: bool
) -> str:
    """Pick the clock, given a call's time on each and the `clock=` that the test has named."""
    if "device" not in seconds:
        return "wall"
    # Where calls follow each other at once, the gaps between their launches are part of the cost.
    is_loop = is_sustained and not is_host_bound(seconds)
    return named or ("wall" if leaves_device or is_loop else "device")
