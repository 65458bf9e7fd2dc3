"""Setting a row against its device's ceilings, and doubting whichever of the two is wrong."""

from __future__ import annotations

from typing import Any

from kernbench.devices.base import Device
from kernbench.results.record import Record
from kernbench.timing.ceilings import roofline, store

# Ceilings are measured with libraries, which a tuned kernel can beat by a little.
_WELL_BEYOND = 1.25
# Up to this many times the cache's size, much of the data is still found there.
_PARTLY_CACHED = 3
# From this share of the compute ceiling on, a GPU draws more power than it can keep up.
_HOT = 0.5
IMPLAUSIBLE = (
    "implausible: well beyond the device's ceiling; work is skipped, or is done in a lower "
    "precision, or flops= or bytes= is wrong"
)
BURST = "a burst near the compute ceiling, which may not hold under load; see sustained=True"


def place(
    record: Record, device: Device, threads: int, footprint: int, precision: str | None
) -> None:
    """Set the record's roofline, and warn of a doubtful one. A call touches `footprint` bytes."""
    cache = (device.cache_bytes() or 0) if record.cache == "warm" else 0

    def under(limits: store.Ceilings | None) -> dict[str, Any]:
        bandwidth = limits.bandwidth if limits else None
        peak = limits.flops.get(precision or "") if limits else None
        work = record.time, record.bytes or 0, record.flops
        return roofline.place(*work, bandwidth, peak, 0 < cache >= footprint)

    def is_beyond() -> bool:
        excused = record.roofline["bound"] == "memory" and footprint < _PARTLY_CACHED * cache
        return (record.roofline["fraction"] or 0) > _WELL_BEYOND and not excused

    needed = record.flops or not 0 < cache >= footprint
    record.roofline = under(store.of(device, threads) if needed else None)
    if is_beyond():
        record.roofline = under(store.again(device, threads))
    is_computing = record.roofline["bound"] == "compute" and record.roofline["fraction"] > _HOT
    if is_beyond():
        record.roofline["implausible"] = True
        record.warnings.append(IMPLAUSIBLE)
    elif is_computing and device.kind != "cpu" and not record.sustained:
        record.warnings.append(BURST)
