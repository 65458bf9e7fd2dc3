"""NumPy arrays, which Numba and C kernels take too."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernbench.arrays.dtypes import DType, Host
from kernbench.arrays.frameworks.base import Layout, MutableFramework

_CACHE_LINE = 64


class NumpyArrays(MutableFramework):
    name = "numpy"

    def dtype(self, array: Host) -> DType:
        return array.dtype

    def location(self, array: Host) -> str:
        return "cpu"

    def to_host(self, array: Host) -> Host:
        return np.asarray(array)

    def from_host(self, values: Host, location: str) -> Host:
        return np.array(values)

    def memory(self, array: Host) -> Host:
        while isinstance(array.base, np.ndarray):
            array = array.base
        return array

    def layout(self, array: Host) -> Layout:
        return Layout("cpu", array.ctypes.data, array.shape, array.strides, array.dtype)

    def allocate(self, nbytes: int, location: str) -> Host:
        # malloc's 16-byte alignment would make vector loads split lines in some runs only.
        raw = np.empty(nbytes + _CACHE_LINE, np.uint8)
        skip = -raw.ctypes.data % _CACHE_LINE
        return raw[skip : skip + nbytes]

    def view(self, array: Host, dtype: DType) -> Host:
        return array.view(dtype)

    def write(self, array: Host, values: Host) -> None:
        array[...] = values

    def clone(self, array: Host) -> Host:
        if not array.flags.c_contiguous:
            return array.copy(order="K")
        copy = self.allocate(array.nbytes, "cpu").view(array.dtype).reshape(array.shape)
        copy[...] = array
        return copy

    def assign(self, array: Host, source: Host) -> None:
        array[...] = source

    def share(self, foreign: Any) -> Host:
        return np.asarray(foreign)


FRAMEWORK = NumpyArrays()
