"""What ResNet-50 computes, on arrays of shape [batch, channels, height, width]."""

from __future__ import annotations

from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kernbench.kernels.normalization.reference import softmax
from kernbench.kernels.resnet.layers import BLOCKS, NORM_EPSILON, STEM, Convolution, Weights
from kernbench.kernels.support.arrays import Array


def resnet50(x: Array, weights: Weights) -> Array:
    """Classify the images `x` [batch, 3, height, width], and give probabilities [batch, 1000].

    `weights` is a dict of arrays, as `resnet50_weights` gives it.
    """
    x = np.maximum(_normalised(STEM, x, weights), 0)
    # After relu nothing is below the padding's zeros.
    windows = _windows(x, size=3, stride=2)
    x = reduce(np.maximum, (windows[..., i, j] for i, j in np.ndindex(3, 3)))
    for block in BLOCKS:
        y = np.maximum(_normalised(block.narrow, x, weights), 0)
        y = np.maximum(_normalised(block.spatial, y, weights), 0)
        residual = _normalised(block.shortcut, x, weights) if block.shortcut else x
        x = np.maximum(_normalised(block.widen, y, weights) + residual, 0)
    return softmax(x.mean(axis=(2, 3)) @ weights["fc.weight"].T + weights["fc.bias"])


def _normalised(layer: Convolution, x: Array, weights: Weights) -> Array:
    windows = _windows(x, layer.size, layer.stride)
    batch, _, height, width = windows.shape[:4]
    filters = layer.filters(weights).reshape(layer.outputs, -1)
    columns = windows.transpose(0, 1, 4, 5, 2, 3).reshape(batch, filters.shape[1], height * width)
    scale, bias, mean, variance = (part[:, None] for part in layer.statistics(weights))
    y = (filters @ columns - mean) * (scale / np.sqrt(variance + NORM_EPSILON)) + bias
    return y.reshape(batch, layer.outputs, height, width)


def _windows(x: Array, size: int, stride: int) -> Array:
    """[batch, channels, height, width, size, size], over `x` padded with zeros."""
    if size > 1:
        x = np.pad(x, [(0, 0), (0, 0), (size // 2,) * 2, (size // 2,) * 2])
    return sliding_window_view(x, (size, size), axis=(2, 3))[:, :, ::stride, ::stride]
