"""Softmax in PyTorch."""

from __future__ import annotations

from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.libraries import torch


def softmax(x: Array, *, into: Array = None) -> Array:
    return torch.softmax(x, -1) if into is None else torch.softmax(x, -1, out=into)
