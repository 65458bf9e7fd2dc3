"""References that are PyTorch functions or modules."""

from __future__ import annotations

from contextlib import nullcontext
from functools import cached_property
from typing import Any

import torch
from torch.autograd.graph import get_gradient_edge

from kernbench.accuracy.references.base import Reference
from kernbench.accuracy.references.torch_finfo import Finfo
from kernbench.accuracy.references.torch_guards import BoundsGuard
from kernbench.accuracy.references.torch_tracing import Tracer
from kernbench.accuracy.references.torch_twin import Twin
from kernbench.accuracy.tolerance.shaker import Shaker
from kernbench.arrays import compute, frameworks, modules, outputs, tree
from kernbench.devices.cpu import HOST
from kernbench.tensors.slots import Slot


class TorchReference(Reference):
    framework = "torch"

    def _run_as_given(self) -> list[Any]:
        saved = modules.SavedBuffers(self.fn)
        try:
            with torch.no_grad():
                given = {slot: self._tensor(slot).clone() for slot in self.arguments.inputs}
                return outputs.split(self._call(given))
        finally:
            saved.restore()

    @cached_property
    def _finfo(self) -> Finfo:
        return Finfo()

    def _run(self, shaker: Shaker | None) -> Any:
        with self._finfo.answering():
            returned = self._run_twin(shaker)
        if self._finfo.has_guessed:
            with self._finfo.learning():
                self.own_outputs()
            return self._run(shaker)
        return returned

    def _run_twin(self, shaker: Shaker | None) -> Any:
        tracer, widest = shaker and Tracer(shaker), self.arguments.widest_float
        twin = Twin(
            self.device.location,
            tracer.admit if tracer else lambda wide, _: wide,
            is_single=self._is_single,
            has_doubles=widest is not None and widest == "float64",
        )
        with torch.inference_mode(False), torch.set_grad_enabled(self.plan is not None):
            arrays = {slot: twin.wide(self._tensor(slot)) for slot in self.arguments.inputs}
            variables = self._variables(arrays, twin)
            with (
                self._guard(shaker),
                twin.running(modules.behind(self.fn)),
                tracer or nullcontext(),
            ):
                # A reference may work in place, which autograd does not allow of a leaf.
                given = {s: a.clone() if a.requires_grad else a for s, a in arrays.items()}
                # Merely looking at the caller's own tensors would make the twin widen them.
                with torch._C.DisableTorchFunction():
                    call = self._bound(given)
                returned = call()
                # Indexing gives a narrow tensor's float64 stand-in, which may have been written.
                returned = tree.rebuild(
                    returned,
                    lambda o: o[...] if torch.is_tensor(o) and o.layout == torch.strided else o,
                )
                return (
                    returned if self.plan is None else self._gradients(returned, arrays, variables)
                )

    def _guard(self, shaker: Shaker | None) -> Any:
        is_speculative = shaker is not None or self._parts or self.arguments.is_stressed
        return BoundsGuard() if is_speculative and self.device is not HOST else nullcontext()

    def _tensor(self, slot: Slot) -> Any:
        values = self.values(slot)
        if frameworks.owner(values).name != "torch":
            location = frameworks.owner(values).location(values)
            values = frameworks.convert(
                compute.computable(values), frameworks.named("torch"), location
            )
        return values.detach()

    def _variables(self, arrays: dict[Slot, Any], twin: Twin) -> list[Any]:
        wanted = self.plan.wrt if self.plan else []
        return [
            (arrays[v] if isinstance(v, Slot) else twin.wide(v.tensor)).requires_grad_()
            for v in wanted
        ]

    def _gradients(self, returned: Any, arrays: dict[Slot, Any], variables: list[Any]) -> Any:
        assert self.plan is not None
        results = self.plan.differentiated(returned, [arrays[s] for s in self.plan.dout])
        pairs = [
            (y, torch.ones_like(y) if dy is None else dy) for y, dy in results if y.requires_grad
        ]
        # Edges rather than tensors, so that the twin stays in force inside a custom backward.
        found = (
            torch.autograd.grad(
                [get_gradient_edge(y) for y, _ in pairs],
                [get_gradient_edge(variable) for variable in variables],
                [dy for _, dy in pairs],
                allow_unused=True,
            )
            if pairs
            else [None] * len(variables)
        )
        return tuple(
            torch.zeros_like(v) if g is None else g for g, v in zip(found, variables, strict=True)
        )
