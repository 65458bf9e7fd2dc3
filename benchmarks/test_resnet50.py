"""A whole inference: ResNet-50, from images to class probabilities."""

import pytest

import kernbench as kb


@pytest.mark.kernbench(kernel="resnet50")
def test_resnet50(kernbench, tensors, case):
    stored = kb.kernels.resnet50_weights(kernbench.model_dir)
    weights = {name: tensors.constant(stored.pop(name)) for name in list(stored)}
    shape = (case.batch, 3, case.side, case.side)
    x = tensors.full(shape, 1) if case.input == "ones" else tensors.normal(shape)
    kernbench(
        kb.kernels.resnet50,
        x,
        weights,
        name="loaded weights" if kernbench.model_dir else "seeded weights",
        items=(case.batch, "images"),
        clock="wall",
    )
