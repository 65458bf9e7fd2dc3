"""Running a float64 JAX program one primitive at a time, and handing each result to a shaker."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from kernbench.accuracy.references.base import as_theirs
from kernbench.accuracy.references.jax_widening import bind, inner_programs, is_float, wide
from kernbench.accuracy.tolerance.operations import KINDS, Kind, Lineage, Operation
from kernbench.accuracy.tolerance.shaker import Shaker
from kernbench.arrays import compute
from kernbench.arrays.compute import Array

Value = tuple[Any, Lineage]

# Each step of a loop that is followed costs about a millisecond in each run.
_MOST_STEPS = 2048


def run(program: Any, given: Sequence[Value], shaker: Shaker) -> list[Value]:
    jaxpr = getattr(program, "jaxpr", program)
    # Arrays that a function has closed over are weights, as far as can be told.
    closed = (
        (each, Lineage.NARROW if is_float(each) else Lineage.NONE)
        for each in getattr(program, "consts", ())
    )
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed, *given], strict=True))

    def read(variable: Any) -> Value:
        if isinstance(variable, Literal):
            return jnp.asarray(variable.val, variable.aval.dtype), Lineage.NONE
        return known[variable]

    for equation in jaxpr.eqns:
        results = _apply(equation, list(map(read, equation.invars)), shaker)
        known.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def to_jax(array: Array) -> Any:
    if isinstance(array, np.ndarray | np.generic):
        return jnp.asarray(array)
    # A copy of its own, since JAX lets go of borrowed memory while its kernels still read it.
    borrowed = jax.dlpack.from_dlpack(compute.widened(array))
    return borrowed.copy().block_until_ready()


def _apply(equation: Any, values: list[Value], shaker: Shaker) -> list[Value]:
    name, parameters = equation.primitive.name, equation.params
    if name == "cond":
        return run(parameters["branches"][int(values[0][0])], values[1:], shaker)
    if name == "scan" and 0 < _steps(equation) <= _MOST_STEPS:
        return _scan(equation, values, shaker)
    operands = [value for value, _ in values]
    results = _bound(equation, operands)
    if not any(map(is_float, results)):
        return [(result, Lineage.NONE) for result in results]

    def again(change: Callable[[Array], Array]) -> list[Array]:
        changed = [to_jax(change(_floats([o])[0])) if is_float(o) else o for o in operands]
        return _floats(_bound(equation, changed))

    is_elementwise = all(jnp.shape(o) in ((), results[0].shape) for o in operands)
    shaker.saw_every_step &= name not in ("scan", "while", "shard_map")
    is_function = is_elementwise and not inner_programs(equation)
    kind = KINDS.get(name, Kind.FUNCTION if is_function else Kind.OPAQUE)
    operation = Operation(
        kind, _floats(operands), [each for v, each in values if is_float(v)], again
    )
    if kind is Kind.SUM:
        operation.terms = operands[0].size // max(1, results[0].size)
        operation.is_tree = operands[0].ndim - 1 in parameters["axes"]
    shaken, lineage = shaker.results(operation, _floats(results))
    remaining = iter(shaken)
    return [
        (to_jax(next(remaining)), lineage) if is_float(r) else (r, Lineage.NONE) for r in results
    ]


def _bound(equation: Any, operands: list[Any]) -> list[Any]:
    if equation.primitive.name != "shard_map":
        # A cast that rounds is followed by one that widens again.
        kinds = (variable.aval.dtype for variable in equation.invars)
        given = [o.astype(k) if is_float(o) else o for o, k in zip(operands, kinds, strict=True)]
        results = as_theirs(bind, equation, given, equation.params)
        # A callback raises only when its result is awaited.
        return list(as_theirs(jax.block_until_ready, results))
    placed = {key: equation.params[key] for key in ("mesh", "in_specs", "out_specs", "check_vma")}
    body = equation.params["jaxpr"]
    mapped = jax.shard_map(lambda *a: tuple(jax.core.eval_jaxpr(body, (), *a)), **placed)
    return list(jax.jit(mapped)(*operands))


def _scan(equation: Any, values: list[Value], shaker: Shaker) -> list[Value]:
    parameters, [body] = equation.params, inner_programs(equation)
    carried = _count_unscanned(equation.outvars, body.outvars)
    fixed = _count_unscanned(equation.invars, body.invars) - carried
    order = range(parameters["length"])[:: -1 if parameters["reverse"] else 1]
    state, scanned, steps = values[fixed : fixed + carried], values[fixed + carried :], {}
    for step in order:
        rows = [(array[step], lineage) for array, lineage in scanned]
        results = run(parameters["jaxpr"], [*values[:fixed], *state, *rows], shaker)
        state, steps[step] = results[:carried], results[carried:]
    stacked = zip(*(steps[step] for step in sorted(steps)), strict=True)
    return state + [(jnp.stack([v for v, _ in each]), each[order[-1]][1]) for each in stacked]


def _count_unscanned(outer: list[Any], inner: list[Any]) -> int:
    """By their ranks, since the parameters that say so differ between releases of JAX."""
    return sum(a.aval.ndim == b.aval.ndim for a, b in zip(outer, inner, strict=True))


def _steps(equation: Any) -> int:
    inner = sum(_steps(each) for program in inner_programs(equation) for each in program.eqns)
    return int(equation.params.get("length", 1) * max(1, inner))


def _floats(values: list[Any]) -> list[Array]:
    return [compute.computable(jax.block_until_ready(wide(v))) for v in values if is_float(v)]
