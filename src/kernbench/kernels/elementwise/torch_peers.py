"""The elementwise kernels in PyTorch."""

from __future__ import annotations

from functools import cache

from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.libraries import torch


def vmul(x: Array, y: Array, *, into: Array = None) -> Array:
    return torch.mul(x, y, out=into)


def vadd(x: Array, y: Array, *, into: Array = None) -> Array:
    return torch.add(x, y, out=into)


def vsub(x: Array, y: Array, *, into: Array = None) -> Array:
    return torch.sub(x, y, out=into)


def vaddrelu(x: Array, y: Array, *, into: Array = None) -> Array:
    return torch.add(x, y, out=into).relu_()


def vscal(x: Array, *, a: float, into: Array = None) -> Array:
    return torch.mul(x, a, out=into)


def vaddbias(x: Array, *, a: float, into: Array = None) -> Array:
    return torch.add(x, a, out=into)


def videntity(x: Array, *, into: Array = None) -> Array:
    return x.clone() if into is None else into.copy_(x)


def vsquare(x: Array, *, into: Array = None) -> Array:
    return torch.mul(x, x, out=into)


def vexp(x: Array, *, into: Array = None) -> Array:
    return torch.exp(x, out=into)


def vsigmoid(x: Array, *, into: Array = None) -> Array:
    return torch.sigmoid(x, out=into)


def vtanh(x: Array, *, into: Array = None) -> Array:
    return torch.tanh(x, out=into)


def relu(x: Array, *, into: Array = None) -> Array:
    """Not torch.relu, which passes NaN on."""
    return torch.fmax(x, _zero(x.device), out=into)


def relu_grad(out: Array, dout: Array, *, into: Array = None) -> Array:
    return torch.where(out > 0, dout, _zero(dout.device), out=into)


@cache
def _zero(device: object) -> Array:
    return torch.zeros((), device=device, dtype=torch.float16)


vrelu = relu
