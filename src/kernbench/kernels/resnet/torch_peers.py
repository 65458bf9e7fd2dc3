"""ResNet-50 in eager PyTorch, layer by layer as its model libraries run it."""

from __future__ import annotations

from kernbench.kernels.resnet.layers import BLOCKS, NORM_EPSILON, STEM, Convolution, Weights
from kernbench.kernels.support.arrays import Array, deliver
from kernbench.kernels.support.guard import Function
from kernbench.kernels.support.libraries import torch


def forward(x: Array, weights: Weights) -> Array:
    functional = torch.nn.functional

    def normalised(layer: Convolution, x: Array) -> Array:
        scale, bias, mean, variance = layer.statistics(weights)
        y = functional.conv2d(x, layer.filters(weights), None, layer.stride, layer.padding)
        return functional.batch_norm(y, mean, variance, scale, bias, eps=NORM_EPSILON)

    x = functional.max_pool2d(normalised(STEM, x).relu_(), 3, stride=2, padding=1)
    for block in BLOCKS:
        y = normalised(block.spatial, normalised(block.narrow, x).relu_()).relu_()
        residual = normalised(block.shortcut, x) if block.shortcut else x
        x = normalised(block.widen, y).add_(residual).relu_()
    return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"]).softmax(1)


def resnet50(
    x: Array, weights: Weights, *, into: Array = None, forward: Function = forward
) -> Array:
    # By default cuDNN would round float32 to TF32, and not look for its fastest algorithm.
    with (
        torch.no_grad(),
        torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False),
    ):
        return deliver(forward(x, weights), into)
