"""The chains by PyTorch's autograd."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from kernbench.kernels.support.arrays import Array, deliver
from kernbench.kernels.support.libraries import torch


def scale_chain(x: Array, *, scale: float, bias: float, steps: int, into: Any = None) -> Any:
    def forward(out: Array) -> Array:
        shift = out.new_full((), bias)
        for _ in range(steps):
            out = torch.add(shift, out, alpha=scale)
        return out

    return deliver(_with_gradients(forward, x), into)


def matmul_chain(x: Array, y: Array, *, steps: int, into: Any = None) -> Any:
    def forward(out: Array, y: Array) -> Array:
        for _ in range(steps):
            out = torch.mm(out, y)
        return out

    return deliver(_with_gradients(forward, x, y), into)


def mlp(x: Array, weights: Array, biases: Array, *, into: Any = None) -> Any:
    def forward(out: Array, weights: Array, biases: Array) -> Array:
        # Indexing layer by layer would make each gradient as large as the whole stack.
        for w, b in zip(weights.unbind(), biases.unbind(), strict=True):
            out = torch.addmm(b, out, w)
        return out.sum()

    return deliver(_with_gradients(forward, x, weights, biases), into)


def _with_gradients(forward: Callable[..., Array], *inputs: Array) -> tuple[Array, ...]:
    """The result of `forward` and its gradients, even where the caller has turned autograd off."""
    with torch.inference_mode(False), torch.enable_grad():
        leaves = [(x.clone() if x.is_inference() else x.detach()).requires_grad_() for x in inputs]
        out = forward(*leaves)
        gradients = torch.autograd.grad(out, leaves, torch.ones_like(out), materialize_grads=True)
    return out.detach(), *gradients
