"""One `kernbench(...)` call, understood: who runs, on what, against which reference."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from kernbench.binding import Binding
from kernbench.devices.base import Device
from kernbench.devices.cpu import HOST
from kernbench.errors import UsageError
from kernbench.implementation import Implementation
from kernbench.kernel import TARGET, Kernel
from kernbench.options import CallOptions
from kernbench.settings import Settings
from kernbench.tensors import dtypes
from kernbench.tensors.arguments import Arguments, without_unwanted_into
from kernbench.tensors.ledger import Ledger


@dataclass(frozen=True)
class Contest:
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

    def budget(self, racer: str) -> float | None:
        """A kernel's budget binds what dispatch picks, not the slower peers it is raced with."""
        return self.options.budget if self.kernel_name is None or racer == TARGET else None

    def bindings(self) -> list[Binding]:
        bind: Callable[..., Binding] = Binding
        if self.options.transfers:
            from kernbench.transfers import TransferBinding

            bind = partial(TransferBinding, self.options.transfers)
        return [bind(*entry, self.arguments, self.device) for entry in self.implementations.items()]

    @classmethod
    def parse(
        cls,
        kernel: Any,
        args: tuple[Any, ...],
        given: Mapping[str, Any],
        device: Device,
        ledger: Ledger,
    ) -> Contest:
        options = CallOptions.parse(given)
        if isinstance(kernel, Kernel):
            options = _with_kernel_defaults(options, given, kernel, args)
            target = kernel.target(device, *args, **options.kwargs)
            entries = {**kernel.implementations(device, *args, **options.kwargs), TARGET: target}
        elif "reference" not in given:
            raise UsageError(
                "reference= is missing; pass a NumPy function that computes the right result, "
                "or reference=None to time without a check"
            )
        else:
            entries = _entries(kernel)
        if options.transfers and device.framework != "cupy":
            raise UsageError(
                f"transfers= needs a CUDA device, not {device.name}; "
                "pass transfers=device.kind == 'cuda', or narrow the test"
            )
        device.synchronize()
        named_by = next(iter(entries.values())).fn
        arguments = Arguments(args, options.kwargs, options.outputs, ledger, named_by)
        _require_reachable(arguments, device)
        _require_memory(arguments, checked=options.reference is not None)
        arguments.remember()
        is_race = isinstance(kernel, Kernel | Mapping)
        name = kernel.name if isinstance(kernel, Kernel) else None
        return cls(entries, is_race, name, arguments, options, device)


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


def _entries(kernel: Any) -> dict[str, Implementation]:
    if not isinstance(kernel, Mapping):
        implementation = _as_implementation(kernel)
        return {implementation.name: implementation}
    if not kernel or not all(isinstance(name, str) and name for name in kernel):
        raise UsageError("a race needs named entries; pass {'name': function, ...}")
    return {name: _as_implementation(entry) for name, entry in kernel.items()}


def _as_implementation(entry: Any) -> Implementation:
    if isinstance(entry, Implementation):
        return entry
    if not callable(entry):
        raise UsageError(
            f"the kernel is a {type(entry).__name__}, which cannot be called; "
            "pass the function and then its arguments, as in kernbench(f, x, reference=...)"
        )
    return Implementation(entry)


def _require_reachable(arguments: Arguments, device: Device) -> None:
    """Work on another device would not be waited for, and so would look free."""
    for slot in arguments.slots:
        location = slot.framework.location(slot.array)
        if location not in ("cpu", device.location):
            raise UsageError(
                f"{slot.label} is on {location}, but this test runs on {device.name}; make it "
                f"with tensors, or mark the test @pytest.mark.kernbench(devices=[{location!r}])"
            )


def _require_memory(arguments: Arguments, checked: bool) -> None:
    """The reference takes float64 copies, and its results for two draws are kept."""
    sizes = [slot.size * dtypes.wide(slot.dtype).itemsize for slot in arguments.inputs]
    results = sum(slot.size * dtypes.wide(slot.dtype).itemsize for slot in arguments.outputs)
    needed = sum(sizes) + 2 * results if checked else sum(s.nbytes for s in arguments.in_place)
    HOST.require_memory(needed, "checking this call against its float64 reference")
