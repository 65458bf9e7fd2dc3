"""Reading ResNet-50's weights from safetensors files. Nothing else is ever loaded."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from kernbench import UsageError
from kernbench.kernels.resnet.layers import TENSOR_SHAPES, Weights
from kernbench.kernels.support.arrays import Array

_PICKLES = (".bin", ".pt", ".pth", ".ckpt", ".pkl")
_WANTED = "give the folder of a ResNet-50 with 1000 classes"
_AGAIN = "download it again"
# These change the function and leave the tensors as they are.
_REQUIRED_SETTINGS = {
    "model_type": "resnet",
    "hidden_act": "relu",
    "downsample_in_first_stage": False,
    "downsample_in_bottleneck": False,
    "global_pool": "avg",
    "act_layer": "relu",
    "output_stride": 32,
    "aa_layer": None,
}
_TRANSFORMERS_BLOCK = re.compile(
    r"encoder\.stages\.(\d+)\.layers\.(\d+)\.(?:layer\.(\d+)|shortcut)\.(convolution|normalization)"
)
_TRANSFORMERS_REST = {
    "embedder.embedder.convolution": "conv1",
    "embedder.embedder.normalization": "bn1",
    "classifier.1": "fc",
}


def load(place: Path) -> Weights:
    paths = _files(place)
    _require_settings(paths[0].with_name("config.json"))
    found: Weights = {}
    for path in paths:
        for stored, array in _read(path).items():
            name = _torchvision_name(stored)
            if name.endswith("num_batches_tracked"):
                continue
            if name in found:
                raise UsageError(f"{place} has {stored!r} twice; give the one file that you mean")
            found[name] = _checked(array, name, f"the tensor {stored!r} of {path}")
    if missing := [name for name in TENSOR_SHAPES if name not in found]:
        more = f" and {len(missing) - 1} more" if missing[1:] else ""
        raise UsageError(f"{place} lacks the tensor {missing[0]!r}{more}; {_WANTED}, whole")
    return {name: found[name] for name in TENSOR_SHAPES}


def _files(place: Path) -> list[Path]:
    if not os.path.exists(place):  # noqa: PTH110 - pathlib raises for a long name
        raise UsageError(f"the model folder {place} does not exist; check the path")
    # Hugging Face's cache keeps a model's files two levels down.
    snapshots = list(place.glob("snapshots/*"))
    if len(snapshots) > 1:
        raise UsageError(
            f"{place} has {len(snapshots)} snapshots; give one, such as {snapshots[0]}"
        )
    place = snapshots[0] if snapshots else place
    present = sorted(place.glob("[!.]*")) if place.is_dir() else [place]
    paths = [path for path in present if path.suffix == ".safetensors"]
    if not paths:
        pickle = next((path.name for path in present if path.suffix in _PICKLES), None)
        why = f" ({pickle} is a pickle, which can run code and is never loaded)" if pickle else ""
        raise UsageError(f"{place} has no .safetensors file{why}; give the folder that holds one")
    return [path for path in paths if path.name == "model.safetensors"] or paths


def _require_settings(path: Path) -> None:
    try:
        config = dict(json.loads(path.read_bytes()))
        config |= config.get("model_args") or {}
    except FileNotFoundError:
        return
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(f"{path} cannot be read ({error}); {_AGAIN}") from None
    architecture = config.get("architecture", "resnet50")
    if not re.fullmatch(r"(\w+_)?resnet50", str(architecture)):
        raise UsageError(f"{path} describes another architecture, {architecture!r}; {_WANTED}")
    for key, required in _REQUIRED_SETTINGS.items():
        if config.get(key, required) != required:
            raise UsageError(
                f"{path} describes another architecture: {key} is {config[key]!r}; {_WANTED}"
            )


def _read(path: Path) -> dict[str, Any]:
    try:
        safetensors = import_module("safetensors")
    except ImportError:
        raise UsageError(f"reading {path} needs safetensors; pip install safetensors") from None
    # It teaches NumPy bfloat16.
    fix = "pip install ml_dtypes"
    with suppress(ImportError):
        import_module("ml_dtypes")
        fix = "give weights of 16 bits or more"
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (TypeError, AttributeError) as error:
        raise UsageError(f"{path} has a dtype that NumPy lacks ({error}); {fix}") from None
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error}); check the file") from None
    except safetensors.SafetensorError as error:
        with path.open("rb") as raw:
            if raw.read(64).startswith(b"version https://git-lfs"):
                raise UsageError(f"{path} is only a Git LFS pointer; run git lfs pull") from None
        raise UsageError(f"{path} is cut short or damaged ({error}); {_AGAIN}") from None


def _torchvision_name(stored: str) -> str:
    layer, _, part = re.sub(r"^((module|_orig_mod|resnet)\.)+", "", stored).rpartition(".")
    if match := _TRANSFORMERS_BLOCK.fullmatch(layer):
        stage, block, position, kind = match.groups()
        is_norm = kind == "normalization"
        if position is None:
            within = f"downsample.{int(is_norm)}"
        else:
            within = f"{'bn' if is_norm else 'conv'}{int(position) + 1}"
        layer = f"layer{int(stage) + 1}.{block}.{within}"
    return f"{_TRANSFORMERS_REST.get(layer, layer)}.{part}"


def _checked(array: Array, name: str, where: str) -> Array:
    if name not in TENSOR_SHAPES:
        raise UsageError(f"{where} belongs to another architecture; {_WANTED}")
    if array.shape != TENSOR_SHAPES[name]:
        raise UsageError(f"{where} has shape {array.shape}, not {TENSOR_SHAPES[name]}; {_WANTED}")
    if array.dtype.kind in "iubc":
        raise UsageError(f"{where} is {array.dtype}; give real weights that are not quantised")
    array = array.astype(np.float32, copy=False)
    if not np.isfinite(array).all():
        raise UsageError(f"{where} holds inf or NaN; {_AGAIN}")
    if name.endswith("running_var") and array.min() < 0:
        raise UsageError(f"{where} holds a negative variance; {_AGAIN}")
    return array
