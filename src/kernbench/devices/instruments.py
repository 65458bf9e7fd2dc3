"""Loading the harness's own CUDA kernels."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from importlib.resources import files
from typing import Any

import numpy as np

from kernbench.arrays.dtypes import Host

ONE_THREAD = ((1,), (1,))


def kernel(name: str) -> Any:
    """The kernel for the current device, compiled and loaded."""
    return _kernel(name, import_module("cupy").cuda.Device().id)


@cache
def _kernel(name: str, device: int) -> Any:
    source = files("kernbench.devices").joinpath("instruments.cu").read_text()
    return import_module("cupy").RawModule(code=source).get_function(f"kernbench_{name}")


@cache
def shared_words() -> tuple[Host, list[np.uint64]]:
    """Two words of pinned memory that both sides can reach, and their addresses."""
    memory = import_module("cupy").cuda.alloc_pinned_memory(16)
    return np.frombuffer(memory, np.uint64, 2), [np.uint64(memory.ptr + 8 * i) for i in range(2)]
