"""The settings of the whole process that change what PyTorch computes, or how fast."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial, reduce
from typing import Any, NamedTuple

import torch
from torch.utils import _python_dispatch


class GlobalSetting(NamedTuple):
    read: Callable[[], Any]
    write: Callable[[Any], object]
    is_kept: bool = True
    """False for those that the harness chooses, so that a candidate's value lasts for one turn."""


_ATTRIBUTES = (
    *(f"cudnn.{name}" for name in ("enabled", "benchmark", "benchmark_limit", "deterministic")),
    *(f"cuda.matmul.allow_{kind}_reduced_precision_reduction" for kind in ("fp16", "bf16")),
    *("cuda.matmul.allow_fp16_accumulation", "mkldnn.enabled", "mkldnn.deterministic"),
    *("opt_einsum.enabled", "opt_einsum.strategy"),
)
# Each reader and writer, by its path from `torch`.
_FUNCTIONS = {
    "get_default_dtype": "set_default_dtype",
    "is_grad_enabled": "set_grad_enabled",
    "is_anomaly_enabled": "set_anomaly_enabled",
    "is_autocast_cache_enabled": "set_autocast_cache_enabled",
    "backends.mha.get_fastpath_enabled": "backends.mha.set_fastpath_enabled",
    "backends.cuda.preferred_blas_library": "backends.cuda.preferred_blas_library",
    "backends.cuda.preferred_linalg_library": "backends.cuda.preferred_linalg_library",
    "_C._get_nnpack_enabled": "_C._set_nnpack_enabled",
    "_C._get_graph_executor_optimize": "_C._set_graph_executor_optimize",
    "_C._jit_texpr_fuser_enabled": "_C._jit_set_texpr_fuser_enabled",
    "_C._jit_can_fuse_on_cpu": "_C._jit_override_can_fuse_on_cpu",
    "_C._jit_can_fuse_on_gpu": "_C._jit_override_can_fuse_on_gpu",
    **{
        f"backends.cuda.{kind}_sdp_enabled": f"backends.cuda.enable_{kind}_sdp"
        for kind in ("flash", "math", "mem_efficient", "cudnn")
    },
}
# Wider scopes come first, since writing one may write those within it.
_PRECISIONS = (
    ("generic", "all"),
    *((backend, op) for backend in ("cuda", "mkldnn") for op in ("all", "matmul", "conv", "rnn")),
)
_HOOKS = ("_global_forward_hooks", "_global_forward_pre_hooks")


def available() -> dict[str, GlobalSetting]:
    """Those that this build of PyTorch has, by a name for the row."""
    found = {}
    for name, setting in _all():
        with suppress(AttributeError, RuntimeError, TypeError):
            setting.read()
            found[name] = setting
    return found


def _all() -> Iterator[tuple[str, GlobalSetting]]:
    yield "float32 precision (TF32)", GlobalSetting(_precisions, _set_precisions)
    for path in _ATTRIBUTES:
        owner, _, name = f"backends.{path}".rpartition(".")
        if (found := _at(owner)) is not None:
            access = partial(getattr, found, name), partial(setattr, found, name)
            yield f"torch.{owner}.{name}", GlobalSetting(*access)
    for reader, writer in _FUNCTIONS.items():
        yield f"torch.{writer}", GlobalSetting(_at(reader), _at(writer))
    for kind in ("cpu", "cuda"):
        access = partial(_autocast, kind), partial(_set_autocast, kind)
        yield f"autocast on {kind}", GlobalSetting(*access)
    yield "torch.use_deterministic_algorithms", GlobalSetting(_determinism, _set_determinism)
    yield "torch.set_flush_denormal", GlobalSetting(_flushes_denormals, torch.set_flush_denormal)
    yield "torch.set_default_device", GlobalSetting(_default_device, torch.set_default_device)
    for kind, module, prefix in (
        ("function", torch.overrides, "_get_current_function"),
        ("dispatch", _python_dispatch, "_get_current_dispatch"),
    ):
        read = getattr(module, f"{prefix}_mode_stack")
        yield f"{kind} modes", GlobalSetting(read, partial(_set_modes, module, read))
    for name in _HOOKS:
        hooks = getattr(torch.nn.modules.module, name, {})
        yield name.strip("_").replace("_", " "), GlobalSetting(hooks.copy, partial(_refill, hooks))
    threads = GlobalSetting(torch.get_num_threads, torch.set_num_threads, is_kept=False)
    yield "torch.set_num_threads", threads
    if torch.cuda.is_initialized():
        stream = GlobalSetting(torch.cuda.current_stream, torch.cuda.set_stream, is_kept=False)
        yield "torch.cuda.set_stream", stream


def _at(path: str) -> Any:
    return reduce(lambda owner, name: getattr(owner, name, None), path.split("."), torch)


def _precisions() -> tuple[Any, ...]:
    """Read both of PyTorch's ways to allow TF32, since each writes part of the other."""
    older = []
    for read in (torch.get_float32_matmul_precision, torch._C._get_cudnn_allow_tf32):
        try:
            older.append(read())
        except RuntimeError:  # The two ways disagree, and the newer one holds.
            older.append(None)
    newer = getattr(torch._C, "_get_fp32_precision_getter", None)
    return *older, [newer(*scope) for scope in _PRECISIONS] if newer else []


def _set_precisions(values: tuple[Any, ...]) -> None:
    of_products, of_cudnn, newer = values
    if of_products is not None:
        torch.set_float32_matmul_precision(of_products)
    if of_cudnn is not None:
        torch._C._set_cudnn_allow_tf32(of_cudnn)
    for scope, value in zip(_PRECISIONS, newer, strict=False):
        # Only where it differs, since one that is written no longer follows its wider scope.
        if torch._C._get_fp32_precision_getter(*scope) != value:
            torch._C._set_fp32_precision_setter(*scope, value)


def _autocast(kind: str) -> tuple[bool, Any]:
    return torch.is_autocast_enabled(kind), torch.get_autocast_dtype(kind)


def _set_autocast(kind: str, values: tuple[bool, Any]) -> None:
    torch.set_autocast_enabled(kind, values[0])
    torch.set_autocast_dtype(kind, values[1])


def _determinism() -> tuple[bool, bool]:
    return (
        torch._C._get_deterministic_algorithms(),
        torch._C._get_deterministic_algorithms_warn_only(),
    )


def _set_determinism(values: tuple[bool, bool]) -> None:
    torch._C._set_deterministic_algorithms(values[0], warn_only=values[1])


def _flushes_denormals() -> bool:
    """PyTorch cannot be asked, but the processor's flag holds for Python's floats too."""
    return sys.float_info.min / 2 == 0


def _default_device() -> Any:
    context = getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None)
    return None if context is None else context.device


def _set_modes(module: Any, read: Callable[[], list[Any]], modes: list[Any]) -> None:
    for _ in read():
        module._pop_mode()
    for mode in modes:
        module._push_mode(mode)


def _refill(hooks: dict[Any, Any], values: dict[Any, Any]) -> None:
    hooks.clear()
    hooks.update(values)
