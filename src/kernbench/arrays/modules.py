"""PyTorch modules among kernels and references. PyTorch is never imported for this."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from kernbench.arrays import frameworks, subclasses, tree


def is_module(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch.nn"), "Module", ()))


def is_module_class(value: object) -> bool:
    kind = getattr(sys.modules.get("torch.nn"), "Module", ())
    return isinstance(value, type) and issubclass(value, kind)


def contents(module: Any) -> dict[str, Any]:
    """A module's attributes, with its parameters, buffers and children, and without its hooks."""
    return {name: value for name, value in vars(module).items() if name not in _hooks()}


@functools.cache
def _hooks() -> frozenset[str]:
    return frozenset(name for name in vars(sys.modules["torch.nn"].Module()) if "hook" in name)


def uncompiled() -> AbstractContextManager[Any]:
    """A context in which what `torch.compile` has made runs eagerly, so that its calls are seen."""
    # Asking for it would import the compiler, which takes seconds.
    if "torch._dynamo" not in sys.modules:
        return nullcontext()
    frameworks.named("torch")  # It refuses a release that is too old to have stances.
    stance: AbstractContextManager[Any] = sys.modules["torch"].compiler.set_stance("force_eager")
    return stance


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


def buffers(fn: object, named: Mapping[str, Any]) -> dict[str, Any]:
    """The tensors other than parameters in its module, and in those among the `named` arguments.

    They are by labels such as `self.cache`.
    """
    return {
        f"{label}.{path}.{name}".replace("..", ".").replace("_orig_mod.", ""): tensor
        for label, module in among(fn, named).items()
        for path, part in module.named_modules()
        for name, tensor in _own_buffers(part).items()
    }


def among(fn: object, named: Mapping[str, Any]) -> dict[str, Any]:
    """Its module and those among the `named` arguments, by their labels."""
    leaves = (each for label, node in named.items() for each in tree.labelled_leaves(node, label))
    return {label: node for label, node in (("self", behind(fn)), *leaves) if is_module(node)}


def _own_buffers(module: Any) -> dict[str, Any]:
    """A module's own buffers and plain tensors, such as a cache, that a call could write."""
    kind = sys.modules["torch"].Tensor
    found = dict(module.named_buffers(recurse=False)) | vars(module)
    return {
        name: each
        for name, each in found.items()
        if isinstance(each, kind) and not subclasses.hides_values(each)
        if str(each.layout) == "torch.strided" and 0 not in each.stride()
    }


class SavedBuffers:
    """What a call may update in some modules, such as a batch norm's running mean."""

    def __init__(self, found: Iterable[Any]) -> None:
        parts = {id(part): part for module in found for part in module.modules()}
        self._saved = [
            (part, name, buffer, buffer.detach().clone())
            for part in parts.values()
            for name, buffer in _own_buffers(part).items()
        ]
        self.values = {id(buffer): values for _, _, buffer, values in self._saved}
        """Those that each buffer had, by its id."""
        self._storages = {buffer.untyped_storage().data_ptr() for _, _, buffer, _ in self._saved}

    def holds(self, value: Any) -> bool:
        """Whether it is a tensor over the memory of one of them."""
        is_strided = str(getattr(value, "layout", "")) == "torch.strided"
        is_plain = is_strided and not subclasses.hides_values(value)
        return is_plain and value.untyped_storage().data_ptr() in self._storages

    def restore(self) -> None:
        for part, name, buffer, values in self._saved:
            # Through `data`, so that autograd and compiled code see no change.
            buffer.data.copy_(values)
            if getattr(part, name) is not buffer:
                setattr(part, name, buffer)
