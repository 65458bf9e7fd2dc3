"""Measuring a GPU's ceilings."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import cupy
import numpy as np

from kernbench.devices import instruments
from kernbench.devices.base import Device

_BLOCK = 256
_OPERATIONS_PER_ROUND = 2 * 8 * 64


def measure(device: Device, threads: int) -> tuple[float, dict[str, float]]:
    with device.selected():
        flops = {name: _multiply_add_rate(name) for name in ("float32", "float64")}
        # Matrix units are reached through cuBLAS, which may not be installed.
        with suppress(ImportError, OSError, RuntimeError):
            flops["float16"] = flops["bfloat16"] = _matmul_rate("float16", 8192)
            flops["float64"] = max(flops["float64"], _matmul_rate("float64", 2048))
        bandwidth = _bandwidth(device)
        cupy.get_default_memory_pool().free_all_blocks()
    return bandwidth, flops


def _bandwidth(device: Device) -> float:
    nbytes = 1 << 30 if (device.free_bytes() or 0) > 4 << 30 else 1 << 28
    device.require_memory(2 * nbytes, "measuring bandwidth")
    source, target = cupy.arange(nbytes // 4, dtype=np.int32), cupy.empty(nbytes // 4, np.int32)
    copies = (
        partial(cupy.copyto, target, source),
        partial(instruments.kernel("copy"), (nbytes // 16 // _BLOCK,), (_BLOCK,), (source, target)),
    )
    return 2 * nbytes / min(map(_best, copies))


def _multiply_add_rate(dtype: str) -> float:
    blocks, rounds = 32 * cupy.cuda.Device().attributes["MultiProcessorCount"], 64
    args = cupy.empty(_BLOCK, dtype), np.dtype(dtype).type(0.999), np.int32(rounds)
    seconds = _best(partial(instruments.kernel(f"fma_{dtype}"), (blocks,), (_BLOCK,), args))
    return float(blocks * _BLOCK * rounds * _OPERATIONS_PER_ROUND / seconds)


def _matmul_rate(dtype: str, n: int) -> float:
    # Zeros draw the least power, so that no burst on real data can be faster.
    a = cupy.zeros((n, n), dtype)
    return 2 * n**3 / _best(partial(cupy.matmul, a, a, out=cupy.empty_like(a)))


def _best(launch: Callable[[], object]) -> float:
    """The shortest time of a launch. Long launches queue up, so plain events time them well."""
    events = [cupy.cuda.Event() for _ in range(6)]
    for event in events:
        launch()
        event.record()
    events[-1].synchronize()
    return float(min(map(cupy.cuda.get_elapsed_time, events, events[1:]))) * 1e-3
