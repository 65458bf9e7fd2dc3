"""JAX arrays: immutable, and computed lazily."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np

from kernbench.arrays.dtypes import DType, Host
from kernbench.arrays.frameworks.base import Framework
from kernbench.errors import UsageError


class JaxArrays(Framework):
    name = "jax"

    def reaches(self, kind: str) -> bool:
        try:
            return bool(jax.devices(kind))
        except RuntimeError:
            return False

    def dtype(self, array: Any) -> DType:
        dtype: DType = array.dtype
        return dtype

    def location(self, array: Any) -> str:
        device = next(iter(array.devices()))
        kind = "cuda" if device.platform == "gpu" else device.platform
        return "cpu" if kind == "cpu" else f"{kind}:{device.id}"

    def to_host(self, array: Any) -> Host:
        if array.is_deleted():
            raise UsageError(
                "a JAX argument was donated, so it cannot be passed again; "
                "benchmark the function without donate_argnums"
            )
        return np.asarray(array)

    def from_host(self, values: Host, location: str) -> Any:
        kind, _, index = location.partition(":")
        held = jax.dtypes.canonicalize_dtype(values.dtype)
        narrowed = values.astype(held)
        harmless = values.dtype.kind in "iu" and np.array_equal(narrowed, values)
        if held != values.dtype and not harmless:
            raise UsageError(
                f"JAX would silently turn {values.dtype} into {held}; "
                "call jax.config.update('jax_enable_x64', True), or use a 32-bit dtype"
            )
        return jax.device_put(narrowed, jax.devices(kind)[int(index or 0)]).block_until_ready()


def allows_tf32() -> bool:
    """Whether JAX may use TF32 on a GPU, as it does unless told otherwise."""
    return jax.config.jax_default_matmul_precision not in ("highest", "float32", "F32_F32_F32")


FRAMEWORK = JaxArrays()
