"""ResNet-50 in NumPy or CuPy: channels last, normalisation folded in, a product for each layer."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from kernbench.kernels.normalization.peers import softmax
from kernbench.kernels.resnet import layers
from kernbench.kernels.resnet.layers import Convolution, Weights
from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.libraries import cupy


def prepare(x: Array, weights: Weights, *, into: Array = None) -> Callable[..., Array]:
    folded = {layer: fold(layer, weights) for layer in layers.CONVOLUTIONS}

    def convolve(layer: Convolution, x: Array, residual: Array = None, relu: bool = True) -> Array:
        matrix, bias = folded[layer]
        windows = _windows(x, layer.size, layer.stride)
        y = windows.reshape(-1, len(matrix)) @ matrix
        y += bias
        y = y.reshape(*windows.shape[:3], layer.outputs)
        if residual is not None:
            y += residual
        return np.maximum(y, 0, out=y) if relu else y

    def resnet50(x: Array, weights: Weights, *, into: Array = None) -> Array:
        x = convolve(layers.STEM, x.transpose(0, 2, 3, 1))
        x = layers.through_blocks(convolve, _windows(x, size=3, stride=2).max(axis=(3, 4)))
        return softmax(x.mean(axis=(1, 2)) @ weights["fc.weight"].T + weights["fc.bias"], into=into)

    return resnet50


def fold(layer: Convolution, weights: Weights) -> tuple[Array, Array]:
    """A matrix [size * size * inputs, outputs] and a bias that also do the normalisation."""
    filters = layer.filters(weights)
    scale, bias, mean, variance = (part.astype(np.float64) for part in layer.statistics(weights))
    scale /= np.sqrt(variance + layers.NORM_EPSILON)
    matrix = (filters.transpose(2, 3, 1, 0) * scale).astype(filters.dtype, order="C")
    return matrix.reshape(-1, layer.outputs), (bias - mean * scale).astype(filters.dtype)


def _windows(x: Array, size: int, stride: int) -> Array:
    """[batch, height, width, size, size, channels], over `x` padded with zeros."""
    batch, height, width, channels = x.shape
    if margin := size // 2:
        shape = batch, height + 2 * margin, width + 2 * margin, channels
        padded = np.zeros_like(x, order="C", shape=shape)
        padded[:, margin:-margin, margin:-margin] = x
        x = padded
    slide = np.lib.stride_tricks if isinstance(x, np.ndarray) else cupy.lib.stride_tricks
    windows = slide.sliding_window_view(x, (size, size), axis=(1, 2))[:, ::stride, ::stride]
    return windows.transpose(0, 1, 2, 4, 5, 3)
