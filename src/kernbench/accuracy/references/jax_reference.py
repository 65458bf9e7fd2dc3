"""References that are JAX functions: traced, and then run one primitive at a time in float64."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from kernbench.accuracy.references.base import Reference
from kernbench.accuracy.tolerance.operations import KINDS, Kind, Lineage, Operation
from kernbench.accuracy.tolerance.shaker import Shaker
from kernbench.arrays import compute, dtypes, frameworks, outputs
from kernbench.arrays.compute import Array
from kernbench.tensors.slots import Slot

Value = tuple[Any, Lineage]

_CALLS = (
    "jit",
    "pjit",
    "closed_call",
    "core_call",
    "custom_jvp_call",
    "custom_vjp_call",
    "checkpoint",
    "remat",
    "remat2",
)
# Each step of a loop that is followed costs about a millisecond in each run.
_MOST_STEPS = 2048
_DTYPE_PARAMETERS = ("dtype", "preferred_element_type")


class JaxReference(Reference):
    framework = "jax"

    def _run_as_given(self) -> list[Any]:
        target, location = frameworks.named("jax"), self.device.location
        given = {
            s: frameworks.convert(self.values(s), target, location) for s in self.arguments.inputs
        }
        return outputs.split(self._call(given))

    def _run(self, shaker: Shaker | None) -> Any:
        inputs = self.arguments.inputs
        outline, programs = self._traced

        def flat(*arrays: Any) -> list[Any]:
            returned = self._evaluate(dict(zip(inputs, arrays, strict=True)))
            outline[:] = [outputs.outline(returned)]
            return outputs.split(returned)

        if self._is_single:
            return self._run_in_float32(flat)
        with jax.enable_x64(True), jax.default_device(self._jax_device):
            interpreter = _Interpreter(shaker)
            values = [interpreter.admit(self.values(slot)) for slot in inputs]
            try:
                # Tracing again would compile its loops again.
                key = tuple(value.shape for value, _ in values)
                if key not in programs:
                    programs[key] = jax.make_jaxpr(flat, return_shape=True)(*(v for v, _ in values))
                program, shapes = programs[key]
            except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
                # Its control flow depends on values, so that it cannot be traced.
                results = interpreter.unseen(flat, values)
            else:
                found = [value for value, _ in interpreter.run(program, values)]
                results = jax.tree.unflatten(jax.tree.structure(shapes), found)
            results = [
                None if r is None else compute.computable(jax.block_until_ready(r)) for r in results
            ]
        return outputs.filled(outline[0], results)

    def _run_in_float32(self, flat: Callable[..., list[Any]]) -> Any:
        given = (frameworks.to_host(self.values(slot)) for slot in self.arguments.inputs)
        arrays = [a.astype("float32") if _is_float(a) and a.itemsize < 4 else a for a in given]
        with jax.default_matmul_precision("highest"), jax.default_device(self._jax_device):
            return tuple(flat(*map(jnp.asarray, arrays)))

    @cached_property
    def _traced(self) -> tuple[list[Any], dict[object, Any]]:
        """The outline of its outputs, once known, and its program for each set of shapes."""
        return [], {}

    @property
    def _jax_device(self) -> Any:
        kind, _, index = self.device.location.partition(":")
        return (
            jax.devices(kind)[int(index or 0)]
            if frameworks.serves("jax", kind)
            else jax.devices("cpu")[0]
        )

    def _evaluate(self, arrays: dict[Slot, Any]) -> Any:
        if (plan := self.plan) is None:
            return self._call(arrays)
        douts, slots = [arrays[slot] for slot in plan.dout], plan.input_variables

        def loss(*variables: Any) -> Any:
            returned = self._call(arrays | dict(zip(slots, variables, strict=True)))
            pairs = plan.differentiated(returned, douts)
            return sum(jnp.sum(y if dy is None else y * dy) for y, dy in pairs)

        return jax.grad(loss, tuple(range(len(slots))))(*(arrays[slot] for slot in slots))


class _Interpreter:
    def __init__(self, shaker: Shaker | None) -> None:
        self._shaker = shaker

    def admit(self, array: Any) -> Value:
        # A random key is an array in name only.
        if not isinstance(frameworks.dtype_of(array), np.dtype):
            return array, Lineage.NONE
        dtype, wide = frameworks.dtype_of(array), compute.widened(compute.computable(array))
        lineage = Lineage.NONE
        if self._shaker and dtypes.is_inexact(dtype):
            wide, lineage = self._shaker.input(wide, dtype)
        return _to_jax(wide), lineage

    def unseen(self, fn: Callable[..., list[Any]], values: list[Value]) -> list[Any]:
        results, shaker = fn(*(value for value, _ in values)), self._shaker
        if shaker is None:
            return results
        inputs, lineage = (
            _floats([v for v, _ in values]),
            Lineage(max((each for _, each in values), default=0)),
        )
        return [
            _to_jax(shaker.unseen(inputs, _floats([r])[0], lineage)) if _is_float(r) else r
            for r in results
        ]

    def run(self, program: Any, given: Sequence[Value]) -> list[Value]:
        jaxpr = getattr(program, "jaxpr", program)
        known = dict(
            zip(jaxpr.constvars, map(self.admit, getattr(program, "consts", ())), strict=True)
        )
        known.update(zip(jaxpr.invars, given, strict=True))

        def read(variable: Any) -> Value:
            if isinstance(variable, Literal):
                return _wide(jnp.asarray(variable.val, variable.aval.dtype)), Lineage.NONE
            return known[variable]

        for equation in jaxpr.eqns:
            results = self._apply(equation, list(map(read, equation.invars)))
            known.update(zip(equation.outvars, results, strict=True))
        return list(map(read, jaxpr.outvars))

    def _apply(self, equation: Any, values: list[Value]) -> list[Value]:
        name, parameters = equation.primitive.name, equation.params
        if name in _CALLS:
            return self.run(parameters.get("jaxpr") or parameters["call_jaxpr"], values)
        if self._shaker and name == "cond":
            return self.run(parameters["branches"][int(values[0][0])], values[1:])
        if self._shaker and name == "scan" and 0 < _steps(equation) <= _MOST_STEPS:
            return self._scan(equation, values)
        operands = [value for value, _ in values]
        results = _bind(equation, operands)
        if self._shaker is None or not any(map(_is_float, results)):
            return [(result, Lineage.NONE) for result in results]

        def again(change: Callable[[Array], Array]) -> list[Array]:
            changed = [_to_jax(change(_floats([o])[0])) if _is_float(o) else o for o in operands]
            return _floats(_bind(equation, changed))

        is_elementwise = all(jnp.shape(o) in ((), results[0].shape) for o in operands)
        has_steps = bool(_programs(equation))
        self._shaker.saw_every_step &= name not in ("scan", "while")
        kind = KINDS.get(name, Kind.FUNCTION if is_elementwise and not has_steps else Kind.OPAQUE)
        operation = Operation(
            kind, _floats(operands), [each for v, each in values if _is_float(v)], again
        )
        if kind is Kind.SUM:
            operation.terms = operands[0].size // max(1, results[0].size)
            operation.is_tree = operands[0].ndim - 1 in parameters["axes"]
        shaken, lineage = self._shaker.results(operation, _floats(results))
        remaining = iter(shaken)
        return [
            (_to_jax(next(remaining)), lineage) if _is_float(r) else (r, Lineage.NONE)
            for r in results
        ]

    def _scan(self, equation: Any, values: list[Value]) -> list[Value]:
        parameters, [body] = equation.params, _programs(equation)
        carried = _count_unscanned(equation.outvars, body.outvars)
        fixed = _count_unscanned(equation.invars, body.invars) - carried
        order = range(parameters["length"])[:: -1 if parameters["reverse"] else 1]
        state, scanned, steps = values[fixed : fixed + carried], values[fixed + carried :], {}
        for step in order:
            rows = [(array[step], lineage) for array, lineage in scanned]
            results = self.run(parameters["jaxpr"], [*values[:fixed], *state, *rows])
            state, steps[step] = results[:carried], results[carried:]
        stacked = zip(*(steps[step] for step in sorted(steps)), strict=True)
        return state + [(jnp.stack([v for v, _ in each]), each[order[-1]][1]) for each in stacked]


def _programs(equation: Any) -> list[Any]:
    inner = [*equation.params.values(), *equation.params.get("branches", ())]
    return [getattr(each, "jaxpr", each) for each in inner if hasattr(each, "eqns")]


def _count_unscanned(outer: list[Any], inner: list[Any]) -> int:
    """By their ranks, since the parameters that say so differ between releases of JAX."""
    return sum(a.aval.ndim == b.aval.ndim for a, b in zip(outer, inner, strict=True))


def _steps(equation: Any) -> int:
    inner = sum(_steps(each) for program in _programs(equation) for each in program.eqns)
    return int(equation.params.get("length", 1) * max(1, inner))


def _bind(equation: Any, operands: list[Any]) -> list[Any]:
    """One primitive, in float64 where it can be. Only a cast to below float32 rounds."""
    primitive, parameters = equation.primitive, dict(equation.params)
    has_programs = any(
        "jaxpr" in key or key == "branches"
        for key, value in parameters.items()
        if value is not None
    )
    if has_programs or primitive.name == "bitcast_convert_type":
        # The programs inside a loop were traced for these very dtypes.
        kinds = (variable.aval.dtype for variable in equation.invars)
        operands = [
            o.astype(k) if _is_float(o) else o for o, k in zip(operands, kinds, strict=True)
        ]
    elif primitive.name == "convert_element_type":
        if parameters["new_dtype"] in (np.float32, np.complex64):
            parameters["new_dtype"] = dtypes.wide(parameters["new_dtype"])
    else:
        wider = (key for key in _DTYPE_PARAMETERS if isinstance(parameters.get(key), np.dtype))
        parameters |= {key: dtypes.wide(parameters[key]) for key in wider}
    results = primitive.bind(*operands, **parameters)
    return list(map(_wide, results if primitive.multiple_results else [results]))


def _is_float(value: Any) -> bool:
    dtype = getattr(value, "dtype", None)
    return isinstance(dtype, np.dtype) and dtypes.is_inexact(dtype)


def _wide(value: Any) -> Any:
    return value.astype(dtypes.wide(value.dtype)) if _is_float(value) else value


def _floats(values: list[Any]) -> list[Array]:
    return [compute.computable(jax.block_until_ready(_wide(v))) for v in values if _is_float(v)]


def _to_jax(array: Array) -> Any:
    if isinstance(array, np.ndarray | np.generic):
        return jnp.asarray(array)
    # A copy of its own, since JAX lets go of borrowed memory while its kernels still read it.
    borrowed = jax.dlpack.from_dlpack(compute.widened(array))
    return borrowed.copy().block_until_ready()
