"""Raising where PyTorch would fault on a GPU, which ends the use of that GPU for the process."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch

from kernbench.accuracy.references.torch_modes import EagerMode, name_of


class AlignmentGuard(EagerMode):
    """Refuses a misaligned tensor to fused attention, which loads 16 bytes from any address."""

    def watch(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        fused = "attention" in name_of(func)
        if fused and any(torch.is_tensor(each) and each.data_ptr() % 16 for each in args):
            raise RuntimeError(f"{func} cannot take a misaligned tensor")
        return func(*args, **kwargs)


class BoundsGuard(EagerMode):
    """Refuses indices that are out of range, as they may be on slices and on other values."""

    def watch(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        schema = getattr(func, "_schema", None)
        names = (argument.name for argument in schema.arguments) if schema else ()
        given = dict(zip(names, args, strict=False)) | kwargs
        for values, low, high in _ranges(name_of(func), given):
            if not bool(((values >= low) & (values <= high)).all()):
                raise IndexError(f"{func} got values outside {low} to {high}")
        return func(*args, **kwargs)


def _ranges(name: str, given: dict[str, Any]) -> Iterator[tuple[Any, float, float]]:
    """Operands, each with its lowest and highest valid value. The schema's names say which."""
    array, index, indices = (given.get(key, ()) for key in ("self", "index", "indices"))
    if torch.is_tensor(index) and torch.is_tensor(array) and array.ndim:
        length = array.shape[given["dim"]] if "dim" in given else array.numel()
        yield index, -length * name.startswith(("take", "put", "index_fill")), length - 1
    elif isinstance(indices, list) and torch.is_tensor(array):
        axis = 0
        for each in indices:
            is_mask = each is not None and each.dtype in (torch.bool, torch.uint8)
            if each is not None and not is_mask:
                yield each, -array.shape[axis], array.shape[axis] - 1
            axis += each.ndim if is_mask else 1
    elif "embedding" in name and "weight" in given:
        yield indices, 0, len(given["weight"]) - 1
    elif "ignore_index" in given:
        target = given["target"]
        yield target[target != given["ignore_index"]], 0, array.shape[array.ndim > 1] - 1
    elif name == "binary_cross_entropy":
        yield from ((array, 0, 1), (given["target"], 0, 1))
