"""The layers of ResNet-50, with the stride in each block's 3 x 3 convolution ("v1.5")."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from kernbench.kernels.support.arrays import Array, Shape

Weights: TypeAlias = dict[str, Array]

CLASSES, FEATURES = 1000, 2048
NORM_EPSILON = 1e-5
NORM_PARTS = ("weight", "bias", "running_mean", "running_var")
_BLOCKS_PER_STAGE = (3, 4, 6, 3)


@dataclass(frozen=True)
class Convolution:
    """Without a bias, padded by half its size, and followed by batch normalisation."""

    name: str
    norm: str
    inputs: int
    outputs: int
    size: int = 1
    stride: int = 1

    @property
    def padding(self) -> int:
        return self.size // 2

    def filters(self, weights: Weights) -> Array:
        return weights[f"{self.name}.weight"]

    def statistics(self, weights: Weights) -> list[Array]:
        """The normalisation's arrays, in the order of NORM_PARTS."""
        return [weights[f"{self.norm}.{part}"] for part in NORM_PARTS]


@dataclass(frozen=True)
class Block:
    narrow: Convolution
    spatial: Convolution
    widen: Convolution
    shortcut: Convolution | None


def _blocks() -> Iterator[Block]:
    channels = STEM.outputs
    for stage, count in enumerate(_BLOCKS_PER_STAGE):
        width = 64 << stage
        for index in range(count):
            at, stride = f"layer{stage + 1}.{index}.", 2 if stage and not index else 1
            shortcut = at + "downsample.0", at + "downsample.1", channels, 4 * width, 1, stride
            yield Block(
                Convolution(at + "conv1", at + "bn1", channels, width),
                Convolution(at + "conv2", at + "bn2", width, width, 3, stride),
                Convolution(at + "conv3", at + "bn3", width, 4 * width),
                None if index else Convolution(*shortcut),
            )
            channels = 4 * width


def _tensor_shapes() -> Iterator[tuple[str, Shape]]:
    for layer in CONVOLUTIONS:
        yield f"{layer.name}.weight", (layer.outputs, layer.inputs, layer.size, layer.size)
        yield from ((f"{layer.norm}.{part}", (layer.outputs,)) for part in NORM_PARTS)
    yield "fc.weight", (CLASSES, FEATURES)
    yield "fc.bias", (CLASSES,)


STEM = Convolution("conv1", "bn1", 3, 64, 7, 2)
BLOCKS = list(_blocks())
CONVOLUTIONS = [STEM, *(layer for block in BLOCKS for layer in vars(block).values() if layer)]
TENSOR_SHAPES = dict(_tensor_shapes())


def through_blocks(convolve: Callable[..., Array], x: Array) -> Array:
    """The residual blocks, given a fused `convolve(layer, x, residual=None, relu=True)`."""
    for block in BLOCKS:
        residual = convolve(block.shortcut, x, relu=False) if block.shortcut else x
        x = convolve(block.widen, convolve(block.spatial, convolve(block.narrow, x)), residual)
    return x


def flops(x: Array, weights: Weights) -> float:
    """Two for each multiplication of the direct convolutions and of the classifier."""

    def products(layer: Convolution, reduction: int) -> int:
        height, width = (-(-int(side) // reduction) for side in x.shape[2:])
        return height * width * layer.inputs * layer.outputs * layer.size**2

    total, reduction = products(STEM, 2) + CLASSES * FEATURES, 4
    for block in BLOCKS:
        total += products(block.narrow, reduction)
        reduction *= block.spatial.stride
        later = filter(None, (block.spatial, block.widen, block.shortcut))
        total += sum(products(layer, reduction) for layer in later)
    return 2.0 * len(x) * total
