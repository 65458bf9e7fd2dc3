"""The host's processor."""

from __future__ import annotations

import platform
from functools import cache
from pathlib import Path
from typing import Any

from kernbench.devices.base import Device

_CGROUP = Path("/sys/fs/cgroup")
_ASSUMED_CACHE = 32 << 20


class CpuDevice(Device):
    name = "cpu"
    framework = "numpy"

    def synchronize(self) -> None:
        """Calls on the CPU return when their work is done."""

    def describe(self) -> dict[str, Any]:
        return {"hardware": processor_name()}

    def free_bytes(self) -> int | None:
        available = _field(Path("/proc/meminfo"), "MemAvailable")
        if available is None:
            return None
        free = int(available.split()[0]) * 1024
        limit, used = _text(_CGROUP / "memory.max"), _text(_CGROUP / "memory.stat")
        if limit.isdigit() and used.startswith("anon "):
            return min(free, int(limit) - int(used.split()[1]))
        return free

    def cache_bytes(self) -> int:
        return _last_level_cache()


@cache
def processor_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    name = _field(cpuinfo, "model name") or platform.processor() or platform.machine()
    family, model = _field(cpuinfo, "cpu family"), _field(cpuinfo, "model")
    # Hypervisors give different generations one name, such as "AMD EPYC".
    vague = family and model and not any(character.isdigit() for character in name)
    return f"{name} (family {family}, model {model})" if vague else name


@cache
def _last_level_cache() -> int:
    sizes = map(_text, Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size"))
    units = {"K": 1 << 10, "M": 1 << 20}
    known = [int(size[:-1]) * units[size[-1]] for size in sizes if size[-1:] in units]
    return max(known, default=_ASSUMED_CACHE)


def _text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _field(path: Path, name: str) -> str | None:
    pairs = (line.partition(":") for line in _text(path).splitlines())
    return next((value.strip() for key, _, value in pairs if key.strip() == name), None)


HOST = CpuDevice()
