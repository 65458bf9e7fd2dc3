"""The timer protocol."""

from __future__ import annotations

from typing import Protocol

WAITS_FOR_DEVICE = "the kernel waits for the device, so events cannot be gated"


class Timer(Protocol):
    """Times one workload."""

    name: str

    @property
    def calls(self) -> int:
        """Calls in one sample."""

    def resize(self, calls: int, *, exactly: bool = False) -> None:
        """Put about this many calls in a sample. A timer of single calls ignores it."""

    def warm_caches(self, calls: int) -> None:
        """Make some calls that are not timed."""

    def take(self, count: int) -> list[float]:
        """That many samples, in seconds per call."""


class TimerUnfit(Exception):
    """This timer would misread this kernel, or cannot run now. The message says why."""
