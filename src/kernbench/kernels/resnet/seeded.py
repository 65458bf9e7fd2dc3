"""Random weights under which every layer matters, and the output is neither flat nor saturated."""

from __future__ import annotations

import math

import numpy as np

from kernbench.kernels.resnet.layers import BLOCKS, CONVOLUTIONS, TENSOR_SHAPES, Weights

# Each block adds its branch to the residual, so at full strength sixteen of them would explode.
_BRANCH_GAIN = 0.3
_CLASSIFIER_GAIN = 1.0


def weights(seed: int) -> Weights:
    rng = np.random.default_rng(seed)
    branch_ends = {block.widen for block in BLOCKS}
    made: Weights = {}

    def draw(name: str, mean: float, deviation: float) -> None:
        made[name] = values = rng.random(TENSOR_SHAPES[name], np.float32)
        values -= 0.5
        values *= math.sqrt(12) * deviation
        values += mean

    for layer in CONVOLUTIONS:
        gain = _BRANCH_GAIN if layer in branch_ends else 1.0
        # relu halves the variance, and nothing follows a shortcut to do so.
        variance = (1 if "downsample" in layer.name else 2) / (layer.inputs * layer.size**2)
        draw(f"{layer.name}.weight", 0, math.sqrt(variance))
        draw(f"{layer.norm}.weight", gain, 0.15 * gain)
        draw(f"{layer.norm}.bias", 0, 0.1)
        draw(f"{layer.norm}.running_mean", 0, 0.1)
        draw(f"{layer.norm}.running_var", 1, 0.15)
    draw("fc.weight", 0, _CLASSIFIER_GAIN / math.sqrt(TENSOR_SHAPES["fc.weight"][1]))
    draw("fc.bias", 0, 0.1)
    return made
