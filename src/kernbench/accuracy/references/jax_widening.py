"""Turning a JAX program that was traced on the kernel's dtypes into one in float64."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from kernbench.arrays import dtypes

_CALLS = frozenset(
    [
        "jit",
        "pjit",
        "closed_call",
        "core_call",
        "custom_jvp_call",
        "custom_vjp_call",
        "checkpoint",
        "remat",
        "remat2",
    ]
)
_DTYPE_PARAMETERS = ("dtype", "out_dtype", "preferred_element_type")


class Widening:
    """A cast to float32 or to a half type of the inputs is skipped; a narrower one rounds."""

    def __init__(self, program: Any, precise: Any, input_dtypes: list[dtypes.DType]) -> None:
        """`precise` is the same function traced on float64, for its unrounded constants."""
        self._kept = {np.dtype("float32"), np.dtype("complex64")}
        self._kept |= {dtype for dtype in input_dtypes if dtype.itemsize == 2}
        self._constants = dict(_unrounded(program, precise)) if precise else {}
        self.unwidened: set[str] = set()
        self.program = self._widened(program)

    def _widened(self, program: Any) -> Any:
        avals = (variable.aval for variable in _open(program).invars)
        shapes = [jax.ShapeDtypeStruct(aval.shape, _wide_dtype(aval.dtype)) for aval in avals]
        closed = jax.make_jaxpr(lambda *given: self._run(program, given))(*shapes)
        return closed if hasattr(program, "consts") else closed.jaxpr

    def _run(self, program: Any, given: Sequence[Any]) -> list[Any]:
        jaxpr = _open(program)
        known = dict(zip(jaxpr.constvars, map(wide, getattr(program, "consts", ())), strict=True))
        known.update(zip(jaxpr.invars, given, strict=True))

        def read(variable: Any) -> Any:
            if not isinstance(variable, Literal):
                return known[variable]
            value = self._constants.get(id(variable), np.asarray(variable.val, variable.aval.dtype))
            return np.asarray(value, _wide_dtype(variable.aval.dtype))

        for equation in jaxpr.eqns:
            results = self._apply(equation, list(map(read, equation.invars)))
            known.update(zip(equation.outvars, map(wide, results), strict=True))
        return list(map(read, jaxpr.outvars))

    def _apply(self, equation: Any, operands: list[Any]) -> Sequence[Any]:
        name, parameters = equation.primitive.name, dict(equation.params)
        if name in _CALLS:
            return self._run(parameters.get("jaxpr") or parameters["call_jaxpr"], operands)
        if name == "shard_map":
            placed = {
                key: parameters[key] for key in ("mesh", "in_specs", "out_specs", "check_vma")
            }
            body = parameters["jaxpr"]
            return list(jax.shard_map(lambda *a: tuple(self._run(body, a)), **placed)(*operands))
        is_foreign = not parameters.keys().isdisjoint(("result_avals", "out_avals"))
        if is_foreign or name == "bitcast_convert_type":
            # A callback, a Pallas kernel or a view of bits takes the dtypes it was written for.
            kinds = (variable.aval.dtype for variable in equation.invars)
            operands = [
                o.astype(k) if is_float(o) else o for o, k in zip(operands, kinds, strict=True)
            ]
            self.unwidened |= {name} if is_foreign else set()
        elif name == "convert_element_type":
            if parameters["new_dtype"] in self._kept:
                parameters["new_dtype"] = dtypes.wide(parameters["new_dtype"])
        else:
            parameters = {key: self._parameter(key, value) for key, value in parameters.items()}
        return bind(equation, operands, parameters)

    def _parameter(self, key: str, value: Any) -> Any:
        if isinstance(value, tuple) and any(hasattr(each, "eqns") for each in value):
            inner = [self._parameter(key, each) for each in value]
            return getattr(value, "_make", tuple)(inner)
        if hasattr(value, "eqns"):
            return self._widened(value)
        return _wide_dtype(value) if key in _DTYPE_PARAMETERS else value


def bind(equation: Any, operands: Sequence[Any], parameters: dict[str, Any]) -> list[Any]:
    results = equation.primitive.bind(*operands, **parameters)
    return list(results) if equation.primitive.multiple_results else [results]


def inner_programs(equation: Any) -> list[Any]:
    values = (v if isinstance(v, tuple) else [v] for v in equation.params.values())
    return [_open(each) for several in values for each in several if hasattr(each, "eqns")]


def is_float(value: Any) -> bool:
    dtype = getattr(value, "dtype", None)
    return isinstance(dtype, np.dtype) and dtypes.is_inexact(dtype)


def wide(value: Any) -> Any:
    return value.astype(dtypes.wide(value.dtype)) if is_float(value) else value


def _wide_dtype(dtype: Any) -> Any:
    # A random key has a dtype in name only.
    return dtypes.wide(dtype) if isinstance(dtype, np.dtype) else dtype


def _open(program: Any) -> Any:
    return getattr(program, "jaxpr", program)


def _literals(jaxpr: Any) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        for variable in equation.invars:
            if isinstance(variable, Literal) and jnp.issubdtype(variable.aval.dtype, jnp.floating):
                yield from [variable] * (not variable.aval.shape)
        for inner in inner_programs(equation):
            yield from _literals(inner)


def _unrounded(program: Any, precise: Any) -> Iterator[tuple[int, float]]:
    """Tracing rounds Python's numbers to the dtype of the arrays. This gives them back, by id."""
    own, theirs = (list(_literals(_open(each))) for each in (program, precise))
    keys, other_keys = (
        [float(jnp.bfloat16.dtype.type(float(each.val))) for each in side] for side in (own, theirs)
    )
    for _, *ends in SequenceMatcher(None, keys, other_keys, autojunk=False).get_opcodes():
        for mine, other in zip(own[ends[0] : ends[1]], theirs[ends[2] : ends[3]], strict=False):
            if mine.aval.dtype.type(float(other.val)) == mine.val:
                yield id(mine), float(other.val)
