"""The reductions in PyTorch."""

from __future__ import annotations

from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.libraries import torch


def hsum(x: Array, *, into: Array = None) -> Array:
    return torch.sum(x, (), out=into)


def hmax(x: Array, *, into: Array = None) -> Array:
    return torch.amax(x, (), out=into)
