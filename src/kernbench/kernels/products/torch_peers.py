"""matmul in PyTorch."""

from __future__ import annotations

from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.libraries import torch


def matmul(a: Array, b: Array, *, into: Array = None) -> Array:
    return torch.mm(a, b, out=into)
