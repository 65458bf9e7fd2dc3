"""ResNet-50 inference, from images to class probabilities."""

from __future__ import annotations

import os
from pathlib import Path

from kernbench import Implementation
from kernbench.kernels.resnet import (
    checkpoint,
    cuda,
    layers,
    peers,
    reference,
    seeded,
    shapes,
    torch_peers,
)
from kernbench.kernels.resnet.layers import Weights
from kernbench.kernels.support import torch_graph
from kernbench.kernels.support.family import ARRAY_LIBRARY, TUNED, YARDSTICK, BuiltinKernel

resnet50 = BuiltinKernel("resnet50", reference.resnet50, shapes.resnet50, layers.flops)
_add, _folded = resnet50.implementation, Implementation(prepare=peers.prepare)
_add("cuda", device="cuda", framework="cupy", when=cuda.accepts, priority=TUNED)(
    Implementation(prepare=cuda.prepare)
)
_add("numpy", device="cpu", framework="numpy", priority=ARRAY_LIBRARY)(_folded)
_add("cupy", device="cuda", framework="cupy", priority=ARRAY_LIBRARY)(_folded)
_add("torch", framework="torch", priority=YARDSTICK)(torch_peers.resnet50)
_add("torch-graph", device="cuda", framework="torch", priority=YARDSTICK)(
    Implementation(prepare=torch_graph.capture(torch_peers.resnet50))
)


def resnet50_weights(model_dir: str | os.PathLike[str] | None = None, seed: int = 0) -> Weights:
    """Give the weights of ResNet-50, as float32 NumPy arrays under torchvision's names.

    They are read from the safetensors files in `model_dir`, or without one are drawn from `seed`.
    """
    if model_dir is None:
        return seeded.weights(seed)
    return checkpoint.load(Path(os.path.expanduser(model_dir)))  # noqa: PTH111 - never raises
