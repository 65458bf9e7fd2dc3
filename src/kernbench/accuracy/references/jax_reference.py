"""References that are JAX functions: traced as they are written, and then run in float64."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import jaxpr_as_fun

from kernbench.accuracy.references import base, jax_tracing
from kernbench.accuracy.references.jax_widening import Widening
from kernbench.accuracy.tolerance.operations import Lineage
from kernbench.accuracy.tolerance.shaker import Shaker
from kernbench.arrays import compute, dtypes, frameworks, outputs
from kernbench.call.call import Call
from kernbench.tensors.slots import Slot


@dataclass(frozen=True)
class _Program:
    program: Any
    """In float64. It gives the outputs that are not None."""
    compiled: Callable[..., list[Any]]
    outline: outputs.Outline
    structure: Any


class JaxReference(base.Reference):
    framework = "jax"

    def __init__(self, call: Call, **options: bool) -> None:
        super().__init__(call, **options)
        self._has_x64 = jax.config.jax_enable_x64 or call.arguments.widest_float == "float64"
        self._traces: dict[object, _Program | None] = {}

    def _run_as_written(self) -> Any:
        target, location = frameworks.named("jax"), self.device.location
        with jax.enable_x64(self._has_x64):
            given = [
                frameworks.convert(self.values(s), target, location) for s in self.arguments.inputs
            ]
            return jax.block_until_ready(self._evaluate(*given))

    def _run_wide(self, shaker: Shaker | None) -> Any:
        inputs = self.arguments.inputs
        shapes = [
            jax.ShapeDtypeStruct(self.values(s).shape, self._written_dtype(s)) for s in inputs
        ]
        if (key := (self.plan is None, *shapes)) not in self._traces:
            self._traces[key] = self._trace(shapes)
        with jax.enable_x64(True), jax.default_device(self._jax_device):
            values = [self._admit(slot, shaker) for slot in inputs]
            arrays = [array for array, _ in values]
            if (traced := self._traces[key]) is None:
                return self._run_untraced(arrays, shaker)
            if shaker:
                found = [array for array, _ in jax_tracing.run(traced.program, values, shaker)]
            else:
                found = traced.compiled(*arrays)
            found = [compute.computable(each) for each in jax.block_until_ready(found)]
        return outputs.filled(traced.outline, jax.tree.unflatten(traced.structure, found))

    def _trace(self, shapes: list[Any]) -> _Program | None:
        """None if its control flow depends on values, or if it works on NumPy's arrays."""
        outline, precise = [], None

        def flat(*arrays: Any) -> list[Any]:
            returned = self._evaluate(*arrays)
            outline.append(outputs.outline(returned))
            return outputs.split(returned)

        try:
            with jax.enable_x64(self._has_x64):
                program, returned = jax.make_jaxpr(flat, return_shape=True)(*shapes)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            if isinstance(error, jax.errors.TracerArrayConversionError) and not self._may_use_numpy:
                raise base.UsesNumpy from None
            return None
        with jax.enable_x64(True):
            # A float32 carry or weight does not go with float64, and then keeps its constants.
            with (
                suppress(TypeError, ValueError, AssertionError),
                warnings.catch_warnings(action="ignore"),
            ):
                wide = (each.update(dtype=dtypes.wide(each.dtype)) for each in shapes)
                precise = jax.make_jaxpr(flat)(*wide)
            widening = Widening(program, precise, [each.dtype for each in shapes])
        self.unwidened |= widening.unwidened
        compiled = jax.jit(jaxpr_as_fun(widening.program))
        return _Program(widening.program, compiled, outline[0], jax.tree.structure(returned))

    def _run_untraced(self, arrays: list[Any], shaker: Shaker | None) -> Any:
        with self._written_dtypes.answering():
            returned = jax.block_until_ready(self._evaluate(*arrays))
        found = outputs.split(returned)
        if any(getattr(each, "dtype", None) == "float32" for each in found):
            self.unwidened.add("a cast to float32")
        found = [None if each is None else compute.computable(each) for each in found]
        if shaker:
            found = [base.unseen(each, shaker, arrays) for each in found]
        return outputs.filled(outputs.outline(returned), found)

    def _admit(self, slot: Slot, shaker: Shaker | None) -> jax_tracing.Value:
        wide, lineage = compute.widened(compute.computable(self.values(slot))), Lineage.NONE
        if shaker and dtypes.is_inexact(slot.dtype):
            wide, lineage = shaker.input(wide, slot.dtype, base.is_data(slot))
        return jax_tracing.to_jax(wide).astype(dtypes.wide(self._written_dtype(slot))), lineage

    def _written_dtype(self, slot: Slot) -> dtypes.DType:
        """The dtype for which the function is traced, even where wide values stand in."""
        dtype = (
            slot.dtype if dtypes.is_inexact(slot.dtype) else frameworks.dtype_of(self.values(slot))
        )
        with jax.enable_x64(self._has_x64):
            written: dtypes.DType = jax.dtypes.canonicalize_dtype(dtype)
        return written

    @property
    def _jax_device(self) -> Any:
        kind, _, index = self.device.location.partition(":")
        is_served = frameworks.serves("jax", kind)
        return jax.devices(kind)[int(index or 0)] if is_served else jax.devices("cpu")[0]

    def _evaluate(self, *given: Any) -> Any:
        arrays = dict(zip(self.arguments.inputs, given, strict=True))
        if (plan := self.plan) is None:
            return self._bound(arrays)()
        douts, slots = [arrays[slot] for slot in plan.dout], plan.input_variables

        def loss(*variables: Any) -> Any:
            returned = self._bound(arrays | dict(zip(slots, variables, strict=True)))()
            pairs = plan.differentiated(returned, douts)
            return sum(jnp.sum(y if dy is None else y * dy) for y, dy in pairs)

        return jax.grad(loss, tuple(range(len(slots))))(*(arrays[slot] for slot in slots))
