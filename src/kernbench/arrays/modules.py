"""PyTorch modules among kernels and references. PyTorch is never imported for this."""

from __future__ import annotations

import functools
import sys
from typing import Any


def is_module(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch.nn"), "Module", ()))


def behind(fn: object) -> Any:
    """The module that `fn` is, or is a method or a compiled form of. None if there is none."""
    while isinstance(fn, functools.partial):
        fn = fn.func
    found = fn if is_module(fn) else getattr(fn, "__self__", None)
    return getattr(found, "_orig_mod", found) if is_module(found) else None


def trainable(fn: object) -> dict[str, Any]:
    """Its module's parameters that take gradients, by name."""
    return {name: value for name, value in parameters(fn).items() if value.requires_grad}


def parameters(fn: object) -> dict[str, Any]:
    module = behind(fn)
    named = () if module is None else module.named_parameters()
    return {name.replace("_orig_mod.", ""): value for name, value in named}


def tensors(fn: object) -> list[Any]:
    """Its module's parameters and buffers."""
    module = behind(fn)
    return [] if module is None else [*module.parameters(), *module.buffers()]


def buffers(fn: object) -> dict[str, Any]:
    """Those of its module's buffers that a call could write, by labels such as `self.cache`."""
    module = behind(fn)
    named = () if module is None else module.named_buffers(remove_duplicate=False)
    return {f"self.{n.replace('_orig_mod.', '')}": each for n, each in named if _is_writable(each)}


def _is_writable(buffer: Any) -> bool:
    return str(buffer.layout) == "torch.strided" and 0 not in buffer.stride()


class SavedBuffers:
    """What a call may update in a module, such as a batch norm's running mean."""

    def __init__(self, *callables: object) -> None:
        found = {id(module): module for fn in callables if (module := behind(fn)) is not None}
        self._saved = [
            (part, name, buffer, buffer.detach().clone())
            for module in found.values()
            for part in module.modules()
            for name, buffer in part.named_buffers(recurse=False)
            if _is_writable(buffer)
        ]
        self.values = {id(buffer): values for _, _, buffer, values in self._saved}
        """Those that each buffer had, by its id."""
        self._storages = {buffer.untyped_storage().data_ptr() for _, _, buffer, _ in self._saved}

    def holds(self, value: Any) -> bool:
        """Whether it is a tensor over the memory of one of them."""
        is_strided = str(getattr(value, "layout", "")) == "torch.strided"
        return is_strided and value.untyped_storage().data_ptr() in self._storages

    def restore(self) -> None:
        for part, name, buffer, values in self._saved:
            # Through `data`, so that autograd and compiled code see no change.
            buffer.data.copy_(values)
            if getattr(part, name) is not buffer:
                setattr(part, name, buffer)
