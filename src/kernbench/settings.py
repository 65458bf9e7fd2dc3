"""The choices that hold for a whole run."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

CACHES = ("warm", "cold")
CLOCKS = ("device", "wall")
TIMERS = ("auto", "trace", "events", "wall")


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    timed: bool = True
    warmup: int | None = None
    repeat: int | None = None
    min_rounds: int = 5
    max_time: float | None = None
    threads: int = 1
    cache: str = "warm"
    timer: str = "auto"
    profile_dir: Path | None = None
    cprofile_calls: int = 0
