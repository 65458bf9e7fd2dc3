"""CUDA source files, compiled by NVRTC one kernel at a time when first launched."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from kernbench.kernels.support.libraries import cupy

OPTIONS = ("--std=c++17",)
CLUSTER = 8
"""The blocks in a cluster, as in cluster.cuh."""
_PLAIN_SHARED_BYTES = 48 * 1024
"""A kernel must ask for more than this before its launch."""


class Launched(NamedTuple):
    function: Any
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    arguments: tuple[Any, ...]
    shared: int


Launches = list[Launched]


class Source:
    """The .cu file beside `module_file`, and every kernel of it that may be launched."""

    def __init__(self, module_file: str, name: str, kernels: Iterable[str]) -> None:
        self.path = Path(module_file).with_name(name)
        self._kernels: dict[str, Any] = dict.fromkeys(kernels)

    @property
    def kernels(self) -> list[str]:
        return list(self._kernels)

    def text(self) -> str:
        """The source with our headers pasted in, so that CuPy's cache notices a change to one."""
        return re.sub(
            r'#include "(.+\.cuh)"',
            lambda include: (self.path.parent / include[1]).read_text(encoding="utf-8"),
            self.path.read_text(encoding="utf-8"),
        )

    def launch(
        self, kernel: str, blocks: int, threads: int | tuple[int, int], *args: Any, shared: int = 0
    ) -> Launches:
        """Launch on CuPy's current stream. An int arrives as `long long`, and None as null."""
        if not blocks:
            return []
        if (function := self._kernels[kernel]) is None:
            module = cupy.RawModule(code=self.text(), options=OPTIONS, name_expressions=[kernel])
            function = self._kernels[kernel] = module.get_function(kernel)
        grid, block = (
            (blocks, 1, 1),
            (*threads, 1) if isinstance(threads, tuple) else (threads, 1, 1),
        )
        if shared > _PLAIN_SHARED_BYTES:
            function.max_dynamic_shared_size_bytes = shared
        function.kernel(grid, block, args, shared)
        return [Launched(function.kernel, grid, block, args, shared)]


@cache
def multiprocessors(device: int) -> int:
    return int(cupy.cuda.Device(device).attributes["MultiProcessorCount"])


@cache
def most_shared_bytes(device: int) -> int:
    return int(cupy.cuda.Device(device).attributes["MaxSharedMemoryPerBlockOptin"])


@cache
def has_clusters(device: int) -> bool:
    return int(cupy.cuda.Device(device).compute_capability) >= 90


def ceil_div(count: int, each: int) -> int:
    return -(-count // each)


def power_of_two(at_least: int) -> int:
    return 1 << max(at_least - 1, 0).bit_length()
