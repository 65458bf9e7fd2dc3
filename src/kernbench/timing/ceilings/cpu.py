"""Measuring a CPU's ceilings with NumPy's fastest loops."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from timeit import repeat

import numpy as np

from kernbench.arrays.dtypes import Host
from kernbench.devices import threads as thread_pools
from kernbench.devices.base import Device


def measure(device: Device, threads: int) -> tuple[float, dict[str, float]]:
    with thread_pools.fixed(threads):
        flops = {name: _matmul_rate(name, threads) for name in ("float32", "float64")}
    return _bandwidth(device, threads), flops


def _bandwidth(device: Device, threads: int) -> float:
    """The best bandwidth of copying, reading and updating in place. Each wins on some chips."""
    nbytes = min(max(4 * (device.cache_bytes() or 0), 128 << 20), 1 << 30)
    device.require_memory(2 * nbytes, "measuring bandwidth")
    sources, targets = (np.array_split(np.ones(nbytes // 4, np.int32), threads) for _ in range(2))
    loops: list[tuple[int, Callable[[Host, Host], object]]] = [
        (2, lambda source, target: np.copyto(target, source)),
        (1, lambda source, _: source.max()),
        (2, lambda _, target: np.add(target, 1, out=target)),
    ]
    with ThreadPoolExecutor(threads) as pool:

        def run(loop: Callable[[Host, Host], object]) -> None:
            list(pool.map(loop, sources, targets))

        return max(passes * nbytes / _best(partial(run, loop)) for passes, loop in loops)


def _matmul_rate(dtype: str, threads: int) -> float:
    n = min(4096, 768 * round(threads**0.5))
    a, b = np.random.default_rng(0).random((2, n, n)).astype(dtype)
    return 2 * n**3 / _best(partial(np.matmul, a, b, out=np.empty_like(a)))


def _best(run: Callable[[], object]) -> float:
    return min(repeat(run, number=1, repeat=6))
