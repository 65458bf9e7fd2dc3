"""What timing one implementation yields."""

from __future__ import annotations

from dataclasses import dataclass, field
from statistics import median
from typing import Any

from kernbench.timing.cuda.activity import TracedCall


@dataclass
class Measurement:
    """The samples of one implementation, in seconds per call, and how they were taken."""

    timer: str
    wall: list[float]
    calls_per_sample: int
    warm_up_calls: int
    restoring: str | None
    device: list[float] = field(default_factory=list)
    rounds: dict[str, list[float]] = field(default_factory=dict)
    """On each clock, the time in each round of a race."""
    leaves_device: bool = False
    sustained: bool = False
    traced: list[TracedCall] = field(default_factory=list)
    conditions: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    profile: str | None = None

    @property
    def gpu_medians(self) -> dict[str, float]:
        """A call's time on both clocks, or nothing if it has no device time."""
        return {"wall": median(self.wall), "device": median(self.device)} if self.device else {}
