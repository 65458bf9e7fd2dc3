"""The arguments that ResNet-50 takes."""

from __future__ import annotations

from kernbench import UsageError
from kernbench.kernels.resnet.layers import CLASSES, TENSOR_SHAPES, Weights
from kernbench.kernels.support.arrays import Array, Shape, dtype_name
from kernbench.kernels.support.checks import axes_of, expect_shape

_FIX = "pass the dict from kernbench.kernels.resnet50_weights"


def resnet50(x: Array, weights: Weights) -> list[Shape]:
    batch, channels, height, width = axes_of("x", x, "batch", "3", "height", "width")
    if channels != 3 or not height or not width:
        raise UsageError(f"x has shape {tuple(x.shape)}; pass images [batch, 3, height, width]")
    if not isinstance(weights, dict):
        raise UsageError(f"weights is a {type(weights).__name__}; {_FIX}")
    for name, shape in TENSOR_SHAPES.items():
        if name not in weights:
            raise UsageError(f"weights has no {name!r}; {_FIX}")
        expect_shape(f"weights[{name!r}]", weights[name], shape)
        if (dtype := dtype_name(weights[name].dtype)) != dtype_name(x.dtype):
            raise UsageError(f"weights[{name!r}] is {dtype}, unlike x; give both one dtype")
    return [(batch, CLASSES)]
