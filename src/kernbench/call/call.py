"""One call of `kb.bench` or a fixture: its implementations, arguments, options and device."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from kernbench.arrays import modules
from kernbench.call.binding import Binding
from kernbench.call.differentiation import Differentiation
from kernbench.call.options import CallOptions
from kernbench.config.settings import Settings
from kernbench.definitions.implementation import Implementation, as_implementation
from kernbench.definitions.kernel import TARGET, Kernel
from kernbench.devices.base import Device
from kernbench.errors import UsageError, unknown
from kernbench.support import advice
from kernbench.tensors.arguments import Arguments, without_unwanted_into


@dataclass(frozen=True)
class Call:
    implementations: dict[str, Implementation]
    is_race: bool
    kernel: Kernel | None
    arguments: Arguments
    options: CallOptions
    device: Device
    differentiation: Differentiation | None = None
    """Given where the implementations return gradients."""
    which_pass: str | None = None

    @property
    def kernel_name(self) -> str | None:
        return self.kernel.name if self.kernel else None

    @property
    def reference_function(self) -> Callable[..., Any]:
        given = self.options.reference
        assert given is not None
        return given.fn if isinstance(given, Implementation) and given.fn is not None else given

    @property
    def baseline(self) -> str:
        names = self.implementations
        return self.options.baseline or ("numpy" if "numpy" in names else next(iter(names)))

    def of_backward_kernel(self, dout: Any, wrt: Any) -> Call:
        """The call as `grad` means it. Without a reference it is only timed."""
        if self.options.passes:
            raise UsageError("grad takes a backward kernel, which has no passes; leave out passes=")
        if self.options.reference is None:
            return replace(self, which_pass="backward")
        plan = Differentiation.of_backward_kernel(
            self.reference_function, self.arguments, dout, wrt
        )
        return replace(self, differentiation=plan, which_pass="backward")

    def cache(self, settings: Settings) -> str:
        return self.options.cache or settings.cache

    def is_sustained(self, settings: Settings) -> bool:
        asked = settings.sustained if self.options.sustained is None else self.options.sustained
        return asked and self.device.kind != "cpu"

    def stress(self, settings: Settings) -> tuple[str, ...]:
        if not self.options.is_checked:
            return ()
        if self.options.stress is not None:
            return self.options.stress
        return settings.kinds_of_stress

    def asks_for_stress(self, settings: Settings) -> bool:
        """Whether its kinds of stress were named, rather than being the default."""
        return bool(self.stress(settings) and (self.options.stress or settings.stress))

    @property
    def exemptions(self) -> list[str]:
        """The options by which the test takes something out of the check."""
        named = ("canonical", "allow_nonfinite", "clobbers")
        given = (name for name in named if getattr(self.options, name) is not None)
        return [name for name in given if getattr(self.options, name) is not False]

    @property
    def streams(self) -> str:
        return self.device.active_streams.name if self.device.active_streams else "default"

    def is_budgeted(self, implementation: str) -> bool:
        """Whether the budgets bind it. In a `Kernel`'s race they bind only the target."""
        return self.kernel_name is None or implementation == TARGET

    def budget(self, implementation: str) -> float | None:
        return self.options.budget if self.is_budgeted(implementation) else None

    def without(self, names: Collection[str]) -> Call:
        kept = {name: each for name, each in self.implementations.items() if name not in names}
        return replace(self, implementations=kept)

    def on(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        """The same call on arguments of the same structure, whose sizes may differ."""
        arguments, plan = self.arguments.like(args, kwargs), self.differentiation
        twins: dict[Any, Any] = dict(zip(self.arguments.slots, arguments.slots, strict=True))
        if plan:
            dout, wrt = ([twins.get(v, v) for v in each] for each in (plan.dout, plan.wrt))
            plan = replace(plan, dout=dout, wrt=wrt)
        return replace(self, arguments=arguments, differentiation=plan)

    def offers(self, name: str) -> bool:
        """Whether that implementation's `when=`, if it has one, accepts the arguments."""
        if self.kernel is None:
            return True
        args, plan = self.arguments.args, self.differentiation
        args = args[: -len(plan.dout)] if plan and plan.is_derived else args
        offered = self.kernel.implementations(self.device, *args, **self.arguments.kwargs)
        return self.implementations[name].name in offered

    def binding(self, name: str) -> Binding:
        [binding] = replace(self, implementations={name: self.implementations[name]}).bindings()
        return binding

    def bindings(self) -> list[Binding]:
        reference = self.options.reference is not None and self.reference_function
        bind: Callable[..., Binding] = partial(Binding, reference=reference)
        if self.options.transfers:
            from kernbench.call.transfers import TransferBinding

            bind = partial(TransferBinding, self.options.transfers, reference=reference)
        return [
            bind(name, each, self.arguments, self.device, without_autograd=self._is_inference(each))
            for name, each in self.implementations.items()
        ]

    def _is_inference(self, implementation: Implementation) -> bool:
        if self.which_pass is not None:
            return self.which_pass == "forward" and "torch" in sys.modules
        reference = self.options.reference is not None and self.reference_function
        return any(modules.behind(fn) is not None for fn in (implementation.fn, reference))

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
        elif "reference" not in given and options.check is None:
            raise UsageError(
                "reference= is missing; pass a function or a module that gives the right result, "
                "or reference=None to time without a check"
            )
        else:
            implementations = _implementations(kernel)
        if options.baseline is not None and options.baseline not in implementations:
            raise UsageError(unknown("baseline", options.baseline, implementations))
        configured = {key for each in implementations.values() for key in each.configuration}
        if twice := sorted(configured & options.kwargs.keys()):
            raise UsageError(
                f"kwargs= would override {twice[0]} in every one of kb.configs; leave it out of "
                "kwargs=, and if the reference needs it, bind it there with functools.partial"
            )
        if options.canonical and options.reference is None:
            raise UsageError("canonical= needs a reference to compare with; pass reference=")
        if options.stress and not options.is_checked:
            raise UsageError("stress= has nothing to check against; pass reference= or check=")
        if options.dout is not None and not set(options.passes) - {"forward"}:
            raise UsageError(
                "dout= is for a backward pass; pass passes='backward', or leave it out"
            )
        if options.guarantees:
            _require_judgeable_guarantees(options, device)
        if options.transfers:
            device.require_cupy("transfers=")
        device.synchronize()
        named_by = next(iter(implementations.values())).fn
        arguments = Arguments(
            args, options.kwargs, options.outputs, named_by, options.clobbers, _buffers(options)
        )
        _require_reachable(arguments, device)
        copied = sum(slot.nbytes for slot in arguments.in_place)
        device.require_memory(copied, "a copy of the inputs that this kernel overwrites")
        is_race = isinstance(kernel, Kernel | Mapping)
        dispatching = kernel if isinstance(kernel, Kernel) else None
        return cls(implementations, is_race, dispatching, arguments, options, device)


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


def _require_judgeable_guarantees(options: CallOptions, device: Device) -> None:
    if options.reference is None and ("batch-invariant" in options.guarantees or not options.check):
        raise UsageError("guarantees= needs a reference to judge by; pass reference=")
    if options.transfers:
        raise UsageError("guarantees= is for the kernel alone; check it without transfers=")
    if "cuda-graph" in options.guarantees:
        device.require_cupy("the guarantee 'cuda-graph'")


def _buffers(options: CallOptions) -> dict[str, Any]:
    given = options.reference
    return modules.buffers(given.fn if isinstance(given, Implementation) else given, {})


def _implementations(kernel: Any) -> dict[str, Implementation]:
    if not isinstance(kernel, Mapping):
        implementation = as_implementation(kernel)
        return {implementation.name: implementation}
    if not kernel or not all(isinstance(name, str) and name for name in kernel):
        raise UsageError("a race needs named implementations; pass {'name': function, ...}")
    return {name: as_implementation(given) for name, given in kernel.items()}


def _require_reachable(arguments: Arguments, device: Device) -> None:
    """Refuse an argument on another device, whose work would not be waited for."""
    for slot in arguments.slots:
        location = slot.framework.location(slot.array)
        if location not in ("cpu", device.location):
            raise UsageError(
                f"{slot.label} is on {location}, but the call runs on {device.name}; "
                f"move it there, or {advice.current().device(location)}"
            )
