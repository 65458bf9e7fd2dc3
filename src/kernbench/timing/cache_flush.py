"""Emptying a device's caches, for cold timing."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from kernbench.arrays import frameworks
from kernbench.arrays.frameworks.base import MutableFramework
from kernbench.devices.base import Device
from kernbench.errors import UsageError

_LINE = 64


def flusher(device: Device, cache: str) -> Callable[[], None] | None:
    """Give a function that overwrites twice the last-level cache, or None if `cache` is warm."""
    if cache != "cold":
        return None
    size, framework = device.cache_bytes(), frameworks.named(device.framework)
    if size is None or not isinstance(framework, MutableFramework):
        raise UsageError(f"the cache size of {device.name} is not known; use cache='warm'")
    buffer = framework.allocate(2 * size, device.location)
    framework.write(buffer, np.zeros((), np.uint8))

    def flush() -> None:
        if device.framework == "cupy":
            buffer.data.memset_async(0, buffer.nbytes)
        else:
            # A large memset on a CPU bypasses the cache; adding to each line cannot.
            buffer[::_LINE] += 1

    return flush
