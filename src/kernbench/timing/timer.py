"""The base of every timer, and the reasons why one may not suit a kernel."""

from __future__ import annotations

from abc import ABC, abstractmethod

from kernbench.timing.workload import Workload


class Timer(ABC):
    """Times one workload. A sample holds `calls` calls."""

    name: str
    calls = 1

    def __init__(self, workload: Workload) -> None:
        self.workload = workload

    def resize(self, calls: int, *, exactly: bool = False) -> None:  # noqa: B027
        """Put about this many calls in a sample. A timer of single calls ignores it."""

    def warm_caches(self, calls: int) -> None:
        """Make some untimed calls, unless the timed ones are meant to find the caches cold."""
        if not self.workload.cold:
            self.workload.run(calls)

    @abstractmethod
    def take(self, count: int) -> list[float]:
        """Take `count` samples, in seconds per call."""


class TimerUnfit(Exception):
    """This timer would misread this kernel, or cannot run now. The message says why."""


class NoDeviceWork(TimerUnfit):
    def __str__(self) -> str:
        return "no work ran on the GPU"


class WaitsForDevice(TimerUnfit):
    def __str__(self) -> str:
        return "the kernel waits for the device, so events cannot be gated"
