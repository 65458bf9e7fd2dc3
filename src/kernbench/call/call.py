"""One call of `kb.bench` or a fixture: its implementations, arguments, options and device."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from kernbench.arrays import dtypes
from kernbench.call.binding import Binding
from kernbench.call.options import CallOptions
from kernbench.config.settings import Settings
from kernbench.definitions.implementation import Implementation, as_implementation
from kernbench.definitions.kernel import TARGET, Kernel
from kernbench.devices.base import Device
from kernbench.devices.cpu import HOST
from kernbench.errors import UsageError
from kernbench.support import advice
from kernbench.tensors.arguments import Arguments, without_unwanted_into


@dataclass(frozen=True)
class Call:
    implementations: dict[str, Implementation]
    is_race: bool
    kernel_name: str | None
    arguments: Arguments
    options: CallOptions
    device: Device

    def cache(self, settings: Settings) -> str:
        return self.options.cache or settings.cache

    @property
    def streams(self) -> str:
        return self.device.active_streams.name if self.device.active_streams else "default"

    def budget(self, implementation: str) -> float | None:
        """A kernel's budget binds what dispatch picks, not the slower peers it is raced with."""
        return self.options.budget if self.kernel_name is None or implementation == TARGET else None

    def without(self, names: Collection[str]) -> Call:
        kept = {name: each for name, each in self.implementations.items() if name not in names}
        return replace(self, implementations=kept)

    def bindings(self) -> list[Binding]:
        bind: Callable[..., Binding] = Binding
        if self.options.transfers:
            from kernbench.call.transfers import TransferBinding

            bind = partial(TransferBinding, self.options.transfers)
        return [bind(*named, self.arguments, self.device) for named in self.implementations.items()]

    @classmethod
    def parse(
        cls,
        kernel: Any,
        args: tuple[Any, ...],
        given: Mapping[str, Any],
        device: Device,
        other_keywords: Iterable[str] = (),
    ) -> Call:
        options = CallOptions.parse(given, other_keywords)
        if isinstance(kernel, Kernel):
            options = _with_kernel_defaults(options, given, kernel, args)
            target = kernel.target(device, *args, **options.kwargs)
            implementations = {
                **kernel.implementations(device, *args, **options.kwargs),
                TARGET: target,
            }
        elif "reference" not in given:
            raise UsageError(
                "reference= is missing; pass a NumPy function that computes the right result, "
                "or reference=None to time without a check"
            )
        else:
            implementations = _implementations(kernel)
        if options.transfers and device.framework != "cupy":
            raise UsageError(
                f"transfers= needs a CUDA device, not {device.name}; "
                f"leave it out there, or {advice.current().device('cuda')}"
            )
        device.synchronize()
        named_by = next(iter(implementations.values())).fn
        arguments = Arguments(args, options.kwargs, options.outputs, named_by)
        _require_reachable(arguments, device)
        _require_memory(arguments, checked=options.reference is not None)
        arguments.remember()
        is_race = isinstance(kernel, Kernel | Mapping)
        name = kernel.name if isinstance(kernel, Kernel) else None
        return cls(implementations, is_race, name, arguments, options, device)


def _with_kernel_defaults(
    options: CallOptions, given: Mapping[str, Any], kernel: Kernel, args: tuple[Any, ...]
) -> CallOptions:
    def work(stated: float | None, count: Callable[..., float] | None) -> float | None:
        if stated is not None or count is None:
            return stated
        return float(count(*args, **without_unwanted_into(count, options.kwargs)))

    return replace(
        options,
        reference=options.reference if "reference" in given else kernel.reference,
        flops=work(options.flops, kernel.flops),
        bytes=work(options.bytes, kernel.bytes),
    )


def _implementations(kernel: Any) -> dict[str, Implementation]:
    if not isinstance(kernel, Mapping):
        implementation = as_implementation(kernel)
        return {implementation.name: implementation}
    if not kernel or not all(isinstance(name, str) and name for name in kernel):
        raise UsageError("a race needs named implementations; pass {'name': function, ...}")
    return {name: as_implementation(given) for name, given in kernel.items()}


def _require_reachable(arguments: Arguments, device: Device) -> None:
    """Work on another device would not be waited for, and so would look free."""
    for slot in arguments.slots:
        location = slot.framework.location(slot.array)
        if location not in ("cpu", device.location):
            raise UsageError(
                f"{slot.label} is on {location}, but the call runs on {device.name}; "
                f"move it there, or {advice.current().device(location)}"
            )


def _require_memory(arguments: Arguments, checked: bool) -> None:
    """The reference takes float64 copies, and its results for two draws are kept."""
    sizes = [slot.size * dtypes.wide(slot.dtype).itemsize for slot in arguments.inputs]
    results = sum(slot.size * dtypes.wide(slot.dtype).itemsize for slot in arguments.outputs)
    needed = sum(sizes) + 2 * results if checked else sum(s.nbytes for s in arguments.in_place)
    HOST.require_memory(needed, "checking this call against its float64 reference")
