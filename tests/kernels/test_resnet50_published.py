"""The reference against transformers, on published weights. `make test-models` runs this."""

import os

import numpy as np
import pytest

import kernbench as kb

pytestmark = pytest.mark.skipif(
    not os.environ.get("KERNBENCH_DOWNLOAD_MODELS"), reason="downloads 200 MB: make test-models"
)


def in_order_of_use(name):
    """Sorts timm's names as transformers orders its own: each shortcut before its block."""
    *layer, part = name.split(".")
    if layer[-2:-1] == ["downsample"]:
        place = (*layer[:2], "0", layer[-1] == "1")
    else:
        stage = layer[:2] if layer[1:] else ["z" if layer == ["fc"] else "", ""]
        place = (*stage, layer[-1][-1], layer[-1].startswith("bn"))
    parts = ["weight", "bias", "running_mean", "running_var", "num_batches_tracked"]
    return place, parts.index(part)


def outside_model(repository, folder):
    from safetensors.torch import load_file
    from transformers import ResNetConfig, ResNetForImageClassification

    if repository.startswith("microsoft/"):
        return ResNetForImageClassification.from_pretrained(folder).eval()
    model = ResNetForImageClassification(ResNetConfig(num_labels=1000))
    stored = load_file(f"{folder}/model.safetensors")
    ordered = map(stored.get, sorted(stored, key=in_order_of_use))
    model.load_state_dict(dict(zip(model.state_dict(), ordered, strict=True)))
    return model.eval()


@pytest.mark.parametrize("repository", ["microsoft/resnet-50", "timm/resnet50.a1_in1k"])
def test_the_reference_agrees_with_transformers(repository):
    import torch
    from huggingface_hub import snapshot_download

    folder = snapshot_download(repository, allow_patterns=["*.safetensors", "config.json"])
    x = np.random.default_rng(0).normal(size=(4, 3, 224, 224)).astype(np.float32)
    x[0] = 1
    x[1] = np.sin(np.add.outer(np.arange(224) / 3, np.arange(224) / 9))
    with torch.no_grad():
        theirs = outside_model(repository, folder)(torch.from_numpy(x)).logits.softmax(1).numpy()
    weights = {name: w.astype(float) for name, w in kb.kernels.resnet50_weights(folder).items()}
    ours = kb.kernels.resnet50.reference(x.astype(float), weights)
    print(f"{repository}: largest difference {np.abs(ours - theirs).max():.2g}")
    assert theirs.max() > 0.05
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5)
