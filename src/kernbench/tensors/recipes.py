"""How a random array was drawn, so that it can be drawn again."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from kernbench.arrays import chunks, dtypes
from kernbench.arrays.dtypes import DType, Host
from kernbench.errors import UsageError

Sampler = Callable[[np.random.Generator, int], Host]

# Each stretch of this many values has its own stream, so that threads can draw them in any order.
_STREAM = 1 << 20
_THREADS = 8


@dataclass(frozen=True)
class Recipe:
    sampler: Sampler
    shape: tuple[int, ...]
    dtype: DType
    seed: int
    position: int

    def values(self, draw: int, into: Host | None = None) -> Host:
        """Draw 0 is what the test was given; later draws are the harness's own."""
        values = np.empty(self.shape, self.dtype) if into is None else into
        flat = values.reshape(-1)
        if self.dtype.kind == "c":
            flat = flat.view(dtypes.real_part(self.dtype))

        def fill(start: int) -> None:
            rng = np.random.default_rng([self.seed, self.position, draw, start // _STREAM])
            for span in chunks.spans(min(start + _STREAM, flat.size), start):
                flat[span] = self.sampler(rng, span.stop - span.start)

        starts = range(0, flat.size, _STREAM)
        if len(starts) <= 1:
            fill(0)
        else:
            with ThreadPoolExecutor(_THREADS) as pool:
                list(pool.map(fill, starts))
        return values


def uniform(low: float, high: float, dtype: DType) -> Sampler:
    _require_inexact("uniform", dtype)
    if not -np.inf < low < high < np.inf:
        raise UsageError(f"uniform needs finite low < high, but got {low} and {high}")
    real = dtypes.real_part(dtype).type
    top = real(high)
    # Rounding to a narrow type must not reach the open end.
    if float(top) >= high:
        top = np.nextafter(top, real(-np.inf))
    return lambda rng, count: np.minimum(rng.uniform(low, high, count), float(top))


def normal(mean: float, std: float, dtype: DType) -> Sampler:
    _require_inexact("normal", dtype)
    if not (0 <= std < np.inf and np.isfinite(mean)):
        raise UsageError(f"normal needs a finite mean and std >= 0, but got {mean} and {std}")
    return lambda rng, count: rng.normal(mean, std, count)


def integers(low: int, high: int, dtype: DType) -> Sampler:
    if low >= high:
        raise UsageError(f"integers needs low < high (high is excluded), but got {low} and {high}")
    drawn = np.uint64 if dtype == np.uint64 else np.int64
    limits = np.iinfo(dtype if dtype.kind in "iu" else drawn)
    least, most = (0, 1) if dtype.kind == "b" else (limits.min, limits.max)
    if low < least or high - 1 > most:
        raise UsageError(f"{dtype} cannot hold {low} to {high - 1}; use a wider dtype")
    return lambda rng, count: rng.integers(low, high, count, dtype=drawn)


def _require_inexact(method: str, dtype: DType) -> None:
    if not dtypes.is_inexact(dtype):
        raise UsageError(f"{method} draws floats, not {dtype}; use tensors.integers for that")
