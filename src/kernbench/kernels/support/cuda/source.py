"""CUDA source files, compiled by NVRTC one kernel at a time when first launched."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.libraries import cupy

OPTIONS = ("--std=c++17",)


class Source:
    """The .cu file beside `module_file`, and every kernel of it that may be launched."""

    def __init__(self, module_file: str, name: str, kernels: Iterable[str]) -> None:
        self.path = Path(module_file).with_name(name)
        self._kernels: dict[str, Any] = dict.fromkeys(kernels)

    @property
    def kernels(self) -> list[str]:
        return list(self._kernels)

    def text(self) -> str:
        """With our header pasted in, since CuPy's disk cache would not notice a change to it."""
        return re.sub(
            r'#include "(.+\.cuh)"',
            lambda include: (self.path.parent / include[1]).read_text(encoding="utf-8"),
            self.path.read_text(encoding="utf-8"),
        )

    def launch(
        self, kernel: str, blocks: int, threads: int | tuple[int, int], *args: Any, shared: int = 0
    ) -> None:
        """On CuPy's current stream. An int arrives as `long long`, and None as a null pointer."""
        if not blocks:
            return
        if (function := self._kernels[kernel]) is None:
            module = cupy.RawModule(code=self.text(), options=OPTIONS, name_expressions=[kernel])
            function = self._kernels[kernel] = module.get_function(kernel)
        block = threads if isinstance(threads, tuple) else (threads,)
        function((blocks,), block, args, shared_mem=shared)


@cache
def multiprocessors(device: int) -> int:
    return int(cupy.cuda.Device(device).attributes["MultiProcessorCount"])


def ceil_div(count: int, each: int) -> int:
    return -(-count // each)


def power_of_two(at_least: int) -> int:
    return 1 << max(at_least - 1, 0).bit_length()


def pack_width(*arrays: Array, row: int = 0) -> int:
    """Floats per access: 4 if every array, and every row of that length, starts on 16 bytes."""
    return 1 if row % 4 or any(array.data.ptr % 16 for array in arrays) else 4
