"""Weights from a folder. The tensors here are cut down to their last axis, to keep files small."""

import json
import pickle

import numpy as np
import pytest
from safetensors.numpy import save_file

import kernbench as kb
from kernbench.kernels.resnet import checkpoint, layers

SHAPES = {name: shape[-1:] for name, shape in layers.TENSOR_SHAPES.items()}
TENSORS = {name: np.full(shape, i % 256, "f4") for i, (name, shape) in enumerate(SHAPES.items())}
load = kb.kernels.resnet50_weights


@pytest.fixture(autouse=True)
def small_network(monkeypatch):
    monkeypatch.setattr(checkpoint, "TENSOR_SHAPES", SHAPES)


@pytest.fixture
def folder(tmp_path):
    save_file(TENSORS, tmp_path / "model.safetensors")
    return tmp_path


def in_transformers(name):
    layer, part = name.rsplit(".", 1)
    if layer == "fc":
        return f"classifier.1.{part}"
    kind = "normalization" if "bn" in layer or layer.endswith("downsample.1") else "convolution"
    if "." not in layer:
        return f"resnet.embedder.embedder.{kind}.{part}"
    stage, block, within, *_ = layer.split(".")
    place = "shortcut" if within == "downsample" else f"layer.{int(within[-1]) - 1}"
    return f"resnet.encoder.stages.{int(stage[-1]) - 1}.layers.{block}.{place}.{kind}.{part}"


def assert_loads(place):
    np.testing.assert_equal(loaded := load(place), TENSORS)
    assert list(loaded) == list(TENSORS)
    assert {array.dtype.name for array in loaded.values()} == {"float32"}


@pytest.mark.parametrize("rename", [str, in_transformers, "module.{}".format])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64"])
def test_each_naming_and_float_type_gives_the_same_weights(tmp_path, rename, dtype):
    dtype = pytest.importorskip("ml_dtypes").bfloat16 if dtype == "bfloat16" else dtype
    stored = {rename(name): array.astype(dtype) for name, array in TENSORS.items()}
    counter = {rename("bn1.num_batches_tracked"): np.array(7)}
    save_file(stored | counter, tmp_path / "resnet.safetensors")
    assert_loads(tmp_path)


def test_a_file_shards_and_a_cache_folder_all_load(folder):
    assert_loads(str(folder / "model.safetensors"))
    snapshot = folder / "cache/snapshots/abc"
    snapshot.mkdir(parents=True)
    for shard in range(2):
        save_file(dict(list(TENSORS.items())[shard::2]), snapshot / f"model-{shard}.safetensors")
    (snapshot / "config.json").write_text('{"architecture": "resnet50"}', encoding="utf-16")
    assert_loads(folder / "cache")
    snapshot.with_name("def").mkdir()
    assert "has 2 snapshots" in refusal(folder / "cache")


def refusal(place):
    with pytest.raises(kb.UsageError) as caught:
        load(place)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"layer2.1.bn2.bias": None}, "lacks the tensor 'layer2.1.bn2.bias';"),
        ({"fc.bias": np.ones(10, "f4")}, "has shape (10,), not (1000,)"),
        ({"layer3.6.conv1.weight": np.ones(1, "f4")}, "belongs to another architecture"),
        ({"fc.bias": np.ones(1000, "i1")}, "is int8"),
        ({"fc.bias": np.ones(1000, "c8")}, "is complex64"),
        ({"bn1.running_var": np.full(64, -1.0)}, "holds a negative variance"),
        ({"fc.bias": np.full(1000, np.nan)}, "holds inf or NaN"),
        ({"classifier.1.bias": np.ones(1000, "f4")}, "twice"),
    ],
)
def test_a_bad_tensor_is_named(tmp_path, change, message):
    stored = {name: array for name, array in (TENSORS | change).items() if array is not None}
    save_file(stored, tmp_path / "model.safetensors")
    assert message in refusal(tmp_path)


@pytest.mark.parametrize(
    "config",
    [
        {"architecture": "resnetblur50"},
        {"downsample_in_bottleneck": True},
        {"model_args": {"act_layer": "silu"}},
    ],
)
def test_another_function_of_the_same_tensors_is_refused(folder, config):
    (folder / "config.json").write_text(json.dumps(config))
    assert "describes another architecture" in refusal(folder)


@pytest.mark.parametrize("kept", [0, 5, 100, -1])
def test_a_truncated_file_is_named(folder, kept):
    path = folder / "model.safetensors"
    path.write_bytes(path.read_bytes()[:kept])
    assert f"{path} is cut short" in refusal(folder)


def test_a_missing_folder_and_an_lfs_pointer_are_named(folder):
    assert "does not exist" in refusal(folder / "absent")
    (folder / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "run git lfs pull" in refusal(folder)


class Tripwire:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_pickle_is_never_loaded(tmp_path):
    path = tmp_path / "pytorch_model.bin"
    path.write_bytes(pickle.dumps(Tripwire(tmp_path / "ran")))
    assert "pytorch_model.bin is a pickle" in refusal(tmp_path)
    assert "pytorch_model.bin is a pickle" in refusal(path)
    assert "damaged" in refusal(path.rename(tmp_path / "model.safetensors"))
    assert not (tmp_path / "ran").exists()


def test_the_option_reaches_a_test_and_a_missing_folder_stops_the_run(bench, folder):
    body = f"def test_it(kernbench): assert str(kernbench.model_dir) == {str(folder)!r}"
    bench(body, f"--kernbench-model-dir={folder}").assert_outcomes(passed=1)
    result = bench(None, "--kernbench-model-dir=absent")
    result.stderr.fnmatch_lines(["ERROR: --kernbench-model-dir *absent does not exist*"])
