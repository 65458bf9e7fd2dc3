"""The host's processor."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

from kernbench.devices import processor
from kernbench.devices.base import Device
from kernbench.support import limits

_ASSUMED_CACHE = 32 << 20


class CpuDevice(Device):
    name = "cpu"
    framework = "numpy"

    def synchronize(self) -> None:
        """Calls on the CPU return when their work is done."""

    def describe(self) -> dict[str, Any]:
        return {"hardware": processor.name()}

    def free_bytes(self) -> int:
        return limits.free_memory()

    def cache_bytes(self) -> int:
        return _last_level_cache()


@cache
def _last_level_cache() -> int:
    files = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    sizes = (file.read_text().strip() for file in files)
    units = {"K": 1 << 10, "M": 1 << 20}
    known = [int(size[:-1]) * units[size[-1]] for size in sizes if size[-1:] in units]
    return max(known, default=_ASSUMED_CACHE)


HOST = CpuDevice()
