"""A whole inference: ResNet-50, from images to class probabilities."""

import pytest

import kernbench as kb

resnet50 = kb.kernels.resnet50
SUPPLIED = {"default": [], "exec": ["exec"], "exec+io": ["exec", "io"], "multi": []}


@pytest.fixture
def infer(kernbench, tensors, case, reference_for):
    stored = kb.kernels.resnet50_weights(kernbench.model_dir)
    weights = {name: tensors.constant(stored.pop(name)) for name in list(stored)}
    shape = (case.batch, 3, case.side, case.side)
    x = tensors.full(shape, 1) if case.get("input") == "ones" else tensors.normal(shape)

    def infer(pick, **options):
        kernbench(
            pick(x, weights),
            x,
            weights,
            name="loaded weights" if kernbench.model_dir else "seeded weights",
            reference=reference_for(resnet50, weights.values()),
            flops=resnet50.flops(x, weights),
            items=(case.batch, "images"),
            clock="wall",
            **options,
        )

    return infer


@pytest.mark.kernbench(kernel="resnet50")
def test_resnet50(infer):
    infer(lambda *_: resnet50)


# A hundred calls, for the 99th percentile.
@pytest.mark.benchmark(min_rounds=100)
@pytest.mark.kernbench(kernel="resnet50_streams", devices=["cuda"])
def test_resnet50_streams(infer, device, case):
    if case.streams not in SUPPLIED:
        raise kb.UsageError(f"streams is {case.streams!r}; use one of {', '.join(SUPPLIED)}")
    supplied = {role: device.xp.cuda.Stream(non_blocking=True) for role in SUPPLIED[case.streams]}
    with device.streams(**supplied, multi=case.streams == "multi"):
        infer(lambda *args: resnet50.target(device, *args), transfers=case.transfers)
