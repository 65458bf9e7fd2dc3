"""Modules, objects and functions in a file of calls, which are stored without pickle."""

from __future__ import annotations

import enum
from collections.abc import Callable
from importlib import import_module
from types import MethodType, SimpleNamespace
from typing import Any

from kernbench.arrays import frameworks, modules, objects
from kernbench.capture import import_names, snapshots
from kernbench.capture.call_files import Encoded, Encoder, Readers
from kernbench.capture.import_names import NotImportable
from kernbench.capture.stored_arrays import StoredArray
from kernbench.definitions.implementation import function_name
from kernbench.errors import UsageError


class ObjectEncoder(Encoder):
    """Also stores modules, instances and functions, each with the name of its class or its own."""

    def __init__(self, store: Callable[[Any], StoredArray]) -> None:
        super().__init__(store)
        self._names: dict[int, tuple[Any, str | None]] = {}

    def encode(self, node: Any, above: tuple[int, ...] = ()) -> Encoded:
        if snapshots.is_parameter(node):
            return {"parameter": [super().encode(node), node.requires_grad]}
        if frameworks.of(node) and getattr(node, "requires_grad", False):
            return {"variable": [super().encode(node)]}
        if isinstance(node, enum.Enum) and (name := self._name(type(node))):
            return {"member": [name, node.name]}
        if isinstance(node, set | frozenset):
            return {"set": [self.encode(each) for each in sorted(node, key=repr)]}
        if isinstance(node, slice):
            return {"slice": [self.encode(each) for each in (node.start, node.stop, node.step)]}
        is_instance = objects.is_plain(node) and not isinstance(node, dict | list | tuple)
        if id(node) not in above and (modules.is_module(node) or is_instance):
            return self._instance(node, (*above, id(node)))
        found = super().encode(node, above)
        if callable(node) and isinstance(found, dict) and "missing" in found:
            return {"function": [self._name(node), function_name(node)]}
        return found

    def can_store(self, leaf: Any) -> bool:
        if not isinstance(found := self.encode(leaf), dict):
            return True
        return leaf is ... or not ("missing" in found or found.get("function", [""])[0] is None)

    def _instance(self, node: Any, above: tuple[int, ...]) -> Encoded:
        is_module, kind = modules.is_module(node), type(node)
        parts = modules.contents(node) if is_module else objects.attributes(node)
        own = {
            k: v for k, v in parts.items() if not (isinstance(v, MethodType) and v.__self__ is node)
        }
        stored = {name: self.encode(part, above) for name, part in own.items()}
        return {"module" if is_module else "instance": [self._name(kind), kind.__name__, stored]}

    def _name(self, value: Any) -> str | None:
        if id(value) not in self._names:
            self._names[id(value)] = value, import_names.of(value)
        return self._names[id(value)][1]


class MissingCode:
    """Stands for a function, or a module's `forward`, that could not be imported."""

    def __init__(self, name: str, cause: str) -> None:
        self.__name__, self.cause = str(name), cause

    def __call__(self, /, *_: Any, **__: Any) -> Any:
        raise UsageError(
            f"the saved calls need {self.__name__}, but {self.cause}; "
            "make it importable, or pass a reference= that does without it"
        )


def readers() -> Readers:
    """How to read what an `ObjectEncoder` adds, for one file."""
    parameters: dict[int, Any] = {}

    def parameter(array: Any, takes_gradient: bool) -> Any:
        if id(array) not in parameters:
            parameters[id(array)] = import_module("torch.nn").Parameter(array, takes_gradient)
        return parameters[id(array)]

    return {
        "parameter": lambda read, array, takes_gradient: parameter(read(array), takes_gradient),
        "variable": lambda read, array: read(array).requires_grad_(),
        "member": lambda _, name, member: _member(name, member),
        "set": lambda read, *parts: set(map(read, parts)),
        "slice": lambda read, *parts: slice(*map(read, parts)),
        "function": lambda _, name, shown: _code(name, shown),
        "module": lambda read, name, shown, parts: _module(_code(name, shown), _all(read, parts)),
        "instance": lambda read, name, shown, parts: _instance(
            _code(name, shown), _all(read, parts)
        ),
    }


def _all(read: Callable[[Encoded], Any], parts: dict[str, Encoded]) -> dict[str, Any]:
    """What could not be stored is left out, so that code which needs it names the attribute."""
    found = {name: read(part) for name, part in parts.items()}
    return {name: value for name, value in found.items() if value is not ...}


def _code(name: str | None, shown: str) -> Any:
    if name is None:
        return MissingCode(shown, "it had no name to be imported by")
    try:
        return import_names.find(name)
    except NotImportable as error:
        return MissingCode(shown, str(error))


def _member(name: str, member: str) -> Any:
    kind = _code(name, name)
    return kind[member] if isinstance(kind, enum.EnumType) else member


def _module(kind: Any, contents: dict[str, Any]) -> Any:
    """Make a module of that class with these contents, without running its constructor."""
    base = import_module("torch.nn").Module
    if isinstance(kind, MissingCode):
        kind = type(kind.__name__, (base,), {"forward": kind})
    if not modules.is_module_class(kind):
        raise TypeError(f"{function_name(kind)} is no class of modules")
    module: Any = object.__new__(kind)
    base.__init__(module)
    for name, own in vars(module).items():
        if isinstance(own, dict) and not isinstance(contents.get(name, own), dict):
            raise TypeError(f"the {name} of {function_name(kind)} are no dict")
    vars(module).update(contents)
    return module


def _instance(kind: Any, attributes: dict[str, Any]) -> Any:
    if isinstance(kind, MissingCode):
        return SimpleNamespace(**attributes)
    if not (isinstance(kind, type) and objects.may_be_plain(kind)):
        raise TypeError(f"{function_name(kind)} is no class of plain objects")
    made: Any = object.__new__(kind)
    for name, value in attributes.items():
        if name in objects.slot_names(kind):
            object.__setattr__(made, name, value)
        else:
            vars(made)[name] = value
    return made
