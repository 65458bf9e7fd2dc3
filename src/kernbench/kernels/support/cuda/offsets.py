"""Offsets where CUDA code can read them."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from kernbench.kernels.support.arrays import Array, is_on_gpu
from kernbench.kernels.support.libraries import cupy
from kernbench.kernels.support.offsets import Offsets, on_host


def on_device(offsets: Offsets) -> Array:
    if is_on_gpu(offsets):
        return cupy.ascontiguousarray(cupy.asarray(offsets), np.int64)
    return _uploaded(
        on_host(offsets).tobytes(), cupy.cuda.get_current_stream().ptr, cupy.cuda.Device().id
    )


@lru_cache(maxsize=256)
def _uploaded(values: bytes, stream: int, device: int) -> Array:
    """Copy offsets to the device, and keep them, since the copy costs as much as a short kernel.

    Each stream has its own, so that dropping one cannot free memory that another still reads.
    """
    return cupy.asarray(np.frombuffer(values, np.int64), blocking=True)
