"""The chains by PyTorch's autograd."""

from __future__ import annotations

from typing import Any

from kernbench.kernels.support.arrays import Array, deliver
from kernbench.kernels.support.libraries import torch


def scale_chain(x: Array, *, scale: float, bias: float, steps: int, into: Any = None) -> Any:
    leaves = _leaves(x)
    out, shift = leaves[0], x.new_full((), bias)
    for _ in range(steps):
        out = torch.add(shift, out, alpha=scale)
    return _backward(out, leaves, into)


def matmul_chain(x: Array, y: Array, *, steps: int, into: Any = None) -> Any:
    out, y = leaves = _leaves(x, y)
    for _ in range(steps):
        out = torch.mm(out, y)
    return _backward(out, leaves, into)


def mlp(x: Array, weights: Array, biases: Array, *, into: Any = None) -> Any:
    out, weights, biases = leaves = _leaves(x, weights, biases)
    # Indexing layer by layer would make each gradient as large as the whole stack.
    for w, b in zip(weights.unbind(), biases.unbind(), strict=True):
        out = torch.addmm(b, out, w)
    return _backward(out.sum(), leaves, into)


def _leaves(*inputs: Array) -> list[Array]:
    return [tensor.detach().requires_grad_() for tensor in inputs]


def _backward(out: Array, leaves: list[Array], into: Any) -> Any:
    gradients = torch.autograd.grad(out, leaves, torch.ones_like(out), materialize_grads=True)
    return deliver((out.detach(), *gradients), into)
