"""The best that a device does at moving bytes and at arithmetic, measured once and remembered."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from kernbench.devices.base import Device
from kernbench.errors import DeviceError
from kernbench.support import files

_METHOD = 1
_known: dict[Path, Ceilings | None] = {}


@dataclass(frozen=True)
class Ceilings:
    bandwidth: float
    """Bytes read plus bytes written per second, far beyond the cache."""
    flops: dict[str, float]
    """Operations per second, by the name of the precision."""


def of(device: Device, threads: int, *, refresh: bool = False) -> Ceilings | None:
    """None for a device that we cannot measure, or that has too little memory free."""
    path = cache_file(device, threads)
    if refresh or path not in _known:
        _known[path] = (None if refresh else _read(path)) or _measure(device, threads, path)
    return _known[path]


def cache_file(device: Device, threads: int) -> Path:
    key = [_METHOD, device.describe(), device.cache_bytes(), threads if device.kind == "cpu" else 0]
    return files.cache_path("ceilings", key)


def _read(path: Path) -> Ceilings | None:
    try:
        ceilings = Ceilings(**json.loads(path.read_bytes()))
        sound = all(0 < n < math.inf for n in (ceilings.bandwidth, *ceilings.flops.values()))
    except (OSError, ValueError, TypeError, AttributeError):
        return None
    return ceilings if sound else None


def _measure(device: Device, threads: int, path: Path) -> Ceilings | None:
    probe: Callable[[Device, int], tuple[float, dict[str, float]]]
    if device.kind == "cpu":
        from kernbench.timing.ceilings.cpu import measure as probe
    elif device.framework == "cupy":
        from kernbench.timing.ceilings.cuda import measure as probe
    else:
        return None
    try:
        ceilings = Ceilings(*probe(device, threads))
    except (DeviceError, MemoryError):
        return None
    # A read-only home costs only the measuring next time.
    with suppress(OSError):
        files.write_whole(path, json.dumps(asdict(ceilings)).encode())
    return ceilings
