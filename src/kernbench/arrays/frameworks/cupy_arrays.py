"""CuPy arrays."""

from __future__ import annotations

from typing import Any

import cupy
import numpy as np

from kernbench.arrays.dtypes import DType, Host
from kernbench.arrays.frameworks.base import Layout, MutableFramework


class CupyArrays(MutableFramework):
    name = "cupy"

    def reaches(self, kind: str) -> bool:
        return kind == "cuda"

    def dtype(self, array: Any) -> DType:
        dtype: DType = array.dtype
        return dtype

    def location(self, array: Any) -> str:
        return f"cuda:{array.device.id}"

    def to_host(self, array: Any) -> Host:
        values: Host = _as_words(array).get().view(array.dtype)
        return values

    def from_host(self, values: Host, location: str) -> Any:
        with _device(location):
            raw = cupy.empty(values.nbytes, np.uint8)
        array = self.view(raw, values.dtype).reshape(values.shape)
        self.write(array, values)
        return array

    def memory(self, array: Any) -> Any:
        return array if array.base is None else array.base

    def layout(self, array: Any) -> Layout:
        return Layout(self.location(array), array.data.ptr, array.shape, array.strides, array.dtype)

    def allocate(self, nbytes: int, location: str) -> Any:
        with _device(location):
            return cupy.empty(nbytes, np.uint8)

    def view(self, array: Any, dtype: DType) -> Any:
        return array.view(dtype)

    def write(self, array: Any, values: Host) -> None:
        words, source = _as_words(array), _as_words(np.asarray(values, order="C"))
        with array.device:
            if words.flags.c_contiguous and words.shape == source.shape:
                words.set(source)
            elif source.ndim == 0 and source.dtype.kind == "u":
                words.fill(source[()])
            else:
                words[...] = cupy.asarray(source)

    def clone(self, array: Any) -> Any:
        return _as_words(array).copy(order="K").view(array.dtype)

    def assign(self, array: Any, source: Any) -> None:
        cupy.copyto(_as_words(array), _as_words(source))

    def share(self, foreign: Any) -> Any:
        return cupy.from_dlpack(foreign)


def _device(location: str) -> Any:
    return cupy.cuda.Device(int(location.partition(":")[2]))


def _as_words(array: Any) -> Any:
    """A view as integers, whose copies keep NaN payloads and subnormals, as floats' may not."""
    size = array.dtype.itemsize
    return array.view(f"u{size}") if size <= 8 else array


FRAMEWORK = CupyArrays()
