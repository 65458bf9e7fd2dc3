"""The elementwise kernels in PyTorch. Its relu and relu_grad pass NaN on, where ours give 0."""

from __future__ import annotations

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
    return torch.clamp_min(x, 0, out=into)


def relu_grad(out: Array, dout: Array, *, into: Array = None) -> Array:
    backward = torch.ops.aten.threshold_backward
    if into is None:
        return backward.default(dout, out, 0)
    return backward.grad_input(dout, out, 0, grad_input=into)


vrelu = relu
