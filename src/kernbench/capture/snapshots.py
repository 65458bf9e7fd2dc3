"""Copies of arguments and modules that nothing later can change."""

from __future__ import annotations

import copy
import sys
import weakref
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any

from kernbench.arrays import frameworks, modules, subclasses, tree
from kernbench.capture import torch_state
from kernbench.capture.stored_arrays import ALIGNMENT, StoredArray
from kernbench.devices import registry
from kernbench.errors import UsageError
from kernbench.support import units
from kernbench.tensors.tracking import Role, Scope

_Version = tuple[int, int, int]


def leaves(node: Any) -> list[Any]:
    """The leaves of `node`, with those of the modules in it in place of each module."""
    return list({id(leaf): leaf for leaf in _leaves(node, set())}.values())


def arrays(node: Any) -> list[Any]:
    return [leaf for leaf in leaves(node) if frameworks.of(leaf)]


def copied(node: Any, copy_array: Callable[[Any], Any]) -> Any:
    """`node` with its containers and modules copied, and each array through `copy_array`."""
    found = leaves(node)
    return copy.deepcopy(node, {id(x): copy_array(x) if frameworks.of(x) else x for x in found})


def is_parameter(array: Any) -> bool:
    return isinstance(array, getattr(sys.modules.get("torch.nn"), "Parameter", ()))


def like(original: Any, values: Any) -> Any:
    """`values`, as a parameter or a tensor that takes gradients if the original is one."""
    if is_parameter(original):
        return sys.modules["torch.nn"].Parameter(values, original.requires_grad)
    return values.requires_grad_() if getattr(original, "requires_grad", False) else values


def version(parameter: Any) -> _Version:
    """A key that changes when PyTorch writes or replaces the parameter's values."""
    subclasses.require_own_values(parameter)
    return id(parameter), parameter.data_ptr(), torch_state.writes_to(parameter)


class Snapshots:
    """Makes copies with the originals' strides, of at most `limit` bytes alive at a time."""

    def __init__(self, limit: float) -> None:
        self._limit, self._held = limit, 0
        self._parameters = weakref.WeakValueDictionary[_Version, Any]()
        # The originals are kept too, so that their ids are not used again.
        self._originals: dict[int, Any] = {}

    def take(self, node: Any) -> Any:
        return copied(node, self._array)

    def _array(self, array: Any) -> Any:
        if not is_parameter(array):
            return self._counted(array)
        if (kept := self._parameters.get(version(array))) is None:
            kept = self._parameters[version(array)] = self._counted(array)
            self._originals[id(array)] = array
        return kept

    def _counted(self, array: Any) -> Any:
        stored = StoredArray.of(array, Role.INPUT, ())
        nbytes = stored.span * stored.dtype.itemsize
        if self._held + nbytes > self._limit:
            raise UsageError(
                f"the distinct calls take more than {units.format_bytes(self._limit)}; capture a "
                "shorter run or fewer targets, or pass a larger limit='8GB'"
            )
        made = _tensor(array, stored) if stored.framework == "torch" else _other(array)
        self._held += nbytes
        weakref.finalize(made, self._release, nbytes)
        return made

    def _release(self, nbytes: int) -> None:
        self._held -= nbytes


def _tensor(tensor: Any, stored: StoredArray) -> Any:
    """Copy a tensor with its layout. It stays on its device, so that nothing is waited for."""
    torch = sys.modules["torch"]
    with torch.inference_mode(False), torch.no_grad():
        source = tensor.detach().resolve_conj().resolve_neg()
        if not stored.span or not (stored.strides or stored.misalignment):
            return like(tensor, source.clone())
        start = source.data_ptr() % ALIGNMENT // source.element_size()
        memory = source.new_empty(stored.span)
        memory[start:] = source.as_strided((stored.span - start,), (1,))
        return like(tensor, memory.as_strided(source.shape, source.stride(), start))


def _other(array: Any) -> Any:
    framework = frameworks.owner(array)
    stored = StoredArray.of(array, Role.INPUT, [framework.to_host(array)])
    return stored.placed(Scope(0), registry.shared().at(framework.location(array)))


def _leaves(node: Any, seen: set[int]) -> Iterator[Any]:
    for leaf in tree.leaves(node):
        owner = leaf.__self__ if isinstance(leaf, MethodType) else leaf
        if not modules.is_module(owner) or (owner is not leaf and id(owner) not in seen):
            yield leaf
        elif id(owner) not in seen:
            seen.add(id(owner))
            yield from _leaves(vars(owner), seen)
