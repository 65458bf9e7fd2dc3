"""The best that a device does at moving bytes and at arithmetic, remembered if it was quiet."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from time import monotonic, process_time

from kernbench.devices.base import Device
from kernbench.errors import DeviceError
from kernbench.support import files
from kernbench.support.limits import allowed_cores
from kernbench.timing import conditions

_METHOD = 2
# A process that got less of a core than this was sharing it.
_LEAST_SHARE_OF_CORE = 0.9
_SECONDS_BETWEEN_TRIES = 20
_doubted: dict[Path, float] = {}
"""When a row last had each file's ceilings measured again."""
_known: dict[Path, Ceilings | None] = {}


@dataclass(frozen=True)
class Ceilings:
    bandwidth: float
    """Bytes read plus bytes written per second, far beyond the cache."""
    flops: dict[str, float]
    """Operations per second, by the name of the precision."""


def of(device: Device, threads: int, *, refresh: bool = False) -> Ceilings | None:
    """A device's ceilings, or None if it cannot be measured or has too little memory free."""
    path = cache_file(device, threads)
    if refresh or path not in _known:
        _known[path] = (None if refresh else _read(path)) or _measure(device, threads, path)
    return _known[path]


def again(device: Device, threads: int) -> Ceilings | None:
    """Measure the ceilings again for a row beyond them, until one measurement has been quiet."""
    path = cache_file(device, threads)
    if monotonic() - _doubted.get(path, -math.inf) > _SECONDS_BETWEEN_TRIES:
        _doubted[path] = monotonic()
        _known[path] = _measure(device, threads, path, _known.get(path)) or _known.get(path)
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


def _measure(
    device: Device, threads: int, path: Path, known: Ceilings | None = None
) -> Ceilings | None:
    probe: Callable[[Device, int], tuple[float, dict[str, float]]]
    if device.kind == "cpu":
        from kernbench.timing.ceilings.cpu import measure as probe
    elif device.framework == "cupy":
        from kernbench.timing.ceilings.cuda import measure as probe
    else:
        return None
    watch, start, used = conditions.Watch(device), monotonic(), process_time()
    try:
        bandwidth, flops = probe(device, threads)
    except (DeviceError, MemoryError):
        return None
    if known:
        bandwidth = max(bandwidth, known.bandwidth)
        flops = {name: max(rate, known.flops.get(name, 0)) for name, rate in flops.items()}
    ceilings, share = Ceilings(bandwidth, flops), (process_time() - used) / (monotonic() - start)
    if watch.read().get("other_processes") or (device.kind == "cpu" and _was_busy(share, threads)):
        return ceilings
    if known:
        _doubted[path] = math.inf
    # A read-only home costs only the measuring next time.
    with suppress(OSError):
        files.write_whole(path, json.dumps(asdict(ceilings)).encode())
    return ceilings


def _was_busy(cores_used: float, threads: int) -> bool:
    # With several threads, part of the measuring is still done by one.
    return cores_used < _LEAST_SHARE_OF_CORE * max(1, min(threads, len(allowed_cores())) / 2)
