"""What a planned launch needs of PyTorch's tensors, by the cheapest calls that give it."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from kernbench.kernels.support.arrays import FLOAT32_AND_HALVES, Array, dtype_name
from kernbench.kernels.support.libraries import cupy


class Shortcuts:
    """The private calls that PyTorch's compiler uses. The public ones take as long as a launch."""

    def __init__(self) -> None:
        torch = sys.modules["torch"]
        self.kind, self.strided, self.byte = torch.Tensor, torch.strided, torch.uint8
        self.current_device = torch._C._cuda_getDevice
        self.current_stream = torch._C._cuda_getCurrentRawStream
        self.empty = torch._C._dynamo.guards._empty_strided_cuda


def is_on_gpu(value: Any) -> bool:
    """Whether it is a plain, strided tensor on a GPU."""
    torch = sys.modules.get("torch")
    is_plain = torch and type(value) is torch.Tensor
    return bool(is_plain and value.is_cuda and value.layout is torch.strided)  # type: ignore[union-attr]


def sharing_stream(first: Any) -> AbstractContextManager[object]:
    """If `first` is such a tensor, CuPy works on PyTorch's current stream inside this."""
    if not (is_on_gpu(first) and sys.modules.get("cupy")):
        return nullcontext()
    stream = sys.modules["torch"].cuda.current_stream(first.device)
    if stream.cuda_stream == cupy.cuda.get_current_stream().ptr:
        return nullcontext()
    shared: AbstractContextManager[object] = cupy.cuda.Stream.from_external(stream)
    return shared


def has_cupy_view(value: Any) -> bool:
    is_plain = is_on_gpu(value) and value.numel() > 0 and not value.is_neg()
    return is_plain and dtype_name(value.dtype) in _known_dtypes()


def as_cupy(tensor: Array) -> Array:
    """Over the same memory. It only describes the tensor, so no stream waits for another."""
    memory = cupy.cuda.UnownedMemory(tensor.data_ptr(), tensor.nbytes, tensor, tensor.get_device())
    dtype = np.dtype(dtype_name(tensor.dtype))
    return cupy.ndarray(tuple(tensor.shape), dtype, cupy.cuda.MemoryPointer(memory, 0))


def _known_dtypes() -> set[str]:
    """NumPy knows bfloat16 only once its library has been imported."""
    return np.sctypeDict.keys() & FLOAT32_AND_HALVES
