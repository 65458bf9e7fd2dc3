"""ResNet-50 inference, from images to class probabilities."""

from __future__ import annotations

import os
from pathlib import Path

from kernbench import Implementation
from kernbench.kernels.resnet import (
    checkpoint,
    layers,
    peers,
    reference,
    seeded,
    shapes,
    torch_peers,
)
from kernbench.kernels.resnet.layers import Weights
from kernbench.kernels.support.family import ARRAY_LIBRARY, YARDSTICK, BuiltinKernel

resnet50 = BuiltinKernel("resnet50", reference.resnet50, shapes.resnet50, layers.flops)
resnet50.implementation("numpy", device="cpu", framework="numpy", priority=ARRAY_LIBRARY)(
    Implementation(prepare=peers.prepare)
)
resnet50.implementation("torch", framework="torch", priority=YARDSTICK)(torch_peers.resnet50)


def resnet50_weights(model_dir: str | os.PathLike[str] | None = None, seed: int = 0) -> Weights:
    """float32 NumPy arrays under torchvision's names: a folder's, or without one, seeded ones."""
    if model_dir is None:
        return seeded.weights(seed)
    return checkpoint.load(Path(os.path.expanduser(model_dir)))  # noqa: PTH111 - never raises
