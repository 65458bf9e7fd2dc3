"""One reference, many implementations, and the choice between them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from kernbench.arrays import frameworks
from kernbench.definitions.implementation import Function, Implementation, function_name
from kernbench.errors import UsageError

TARGET = "target"
F = TypeVar("F", bound=Function)


@dataclass(frozen=True)
class _Offer:
    """An implementation, and the devices and arguments that it is offered for."""

    implementation: Implementation
    devices: frozenset[str] | None
    when: Callable[..., object] | None
    priority: float

    def accepts(self, kind: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        framework = self.implementation.framework
        return (
            (self.devices is None or kind in self.devices)
            and (framework is None or frameworks.serves(framework, kind))
            and (self.when is None or bool(self.when(*args, **kwargs)))
        )


class Kernel:
    """A NumPy `reference`, and the implementations that must agree with it.

    `name` is the reference's name by default. `flops` and `bytes` are functions that take the
    kernel's arguments and give the work of one call.
    """

    def __init__(
        self,
        name: str | Function | None = None,
        reference: Function | None = None,
        *,
        flops: Callable[..., float] | None = None,
        bytes: Callable[..., float] | None = None,
    ) -> None:
        if callable(name) and reference is None:
            name, reference = None, name
        if not callable(reference) or not isinstance(name, str | None):
            raise UsageError("a Kernel needs a NumPy reference; write Kernel('name', reference)")
        self.name: str = name or function_name(reference)
        self.reference: Function = reference
        self.flops = flops
        self.bytes = bytes
        self._offers: list[_Offer] = []

    def __repr__(self) -> str:
        return f"<Kernel {self.name!r}>"

    def implementation(
        self,
        name: str,
        *,
        device: str | Iterable[str] | None = None,
        when: Callable[..., object] | None = None,
        priority: float = 0,
        framework: str | None = None,
        prepare: Function | None = None,
    ) -> Callable[[F], F]:
        """Give a decorator that adds a function, or an `Implementation`, under `name`.

        It is offered on the kinds of `device` named (default: all), for arguments that the function
        `when` accepts. Dispatch picks the highest `priority`, and among equals the first added.
        `framework` and `prepare` are those of `Implementation`.
        """
        if not isinstance(name, str) or not name or name == TARGET:
            raise UsageError(
                f"{name!r} cannot name an implementation; "
                f"write @kernel.implementation('name') with any name but {TARGET!r}"
            )
        named = [device] if isinstance(device, str) else device
        devices = None if named is None else frozenset(map(_device_kind, named))

        def add(fn: F) -> F:
            self._refuse_duplicate(name, devices)
            if isinstance(fn, Implementation):
                added: Implementation = copy.copy(fn)
                added.name = name
                added.framework = framework or fn.framework
                added.prepare = fn.prepare if prepare is None else prepare
            else:
                added = Implementation(fn, framework, prepare, name=name)
            self._offers.append(_Offer(added, devices, when, priority))
            self._offers.sort(key=lambda offer: -offer.priority)
            return fn

        return add

    def implementations(
        self, device: object, /, *args: Any, **kwargs: Any
    ) -> dict[str, Implementation]:
        """The implementations that accept `args` and `kwargs` on `device`, the preferred first."""
        accepted = self._accepting(_device_kind(device), args, kwargs)
        return {implementation.name: implementation for implementation in accepted}

    def target(self, device: object, /, *args: Any, **kwargs: Any) -> Implementation:
        """The implementation that dispatch picks for `args` and `kwargs` on `device`, untimed."""
        kind = _device_kind(device)
        for implementation in self._accepting(kind, args, kwargs):
            return implementation
        raise UsageError(
            f"no implementation of {self.name!r} accepts these arguments on {kind}; add one with "
            f"@kernel.implementation('name', device={kind!r}), or run on another device"
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the target where `args` and `kwargs` live, and give results in their framework."""
        arrays = frameworks.arrays_in((args, kwargs))
        location, given = frameworks.home(arrays)
        target = self.target(location, *args, **kwargs)
        if target.framework is None:
            return target(*args, **kwargs)
        wanted = frameworks.named(target.framework)
        if all(frameworks.of(array) is wanted for array in arrays):
            return target(*args, **kwargs)
        args, kwargs = frameworks.convert_all((args, kwargs), wanted, location)
        return frameworks.convert_all(target(*args, **kwargs), given, location)

    def _accepting(
        self, kind: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Iterator[Implementation]:
        """Yield the fitting implementations, the preferred first, importing frameworks lazily."""
        return (offer.implementation for offer in self._offers if offer.accepts(kind, args, kwargs))

    def _refuse_duplicate(self, name: str, devices: frozenset[str] | None) -> None:
        for offer in self._offers:
            apart = devices and offer.devices and devices.isdisjoint(offer.devices)
            if offer.implementation.name == name and not apart:
                raise UsageError(
                    f"{self.name!r} already has an implementation {name!r} on that device; "
                    "choose another name"
                )


def _device_kind(device: object) -> str:
    """The kind of a device: 'cuda' for 'cuda:1', or for such a `Device` or `torch.device`."""
    return str(getattr(device, "kind", device)).partition(":")[0]
