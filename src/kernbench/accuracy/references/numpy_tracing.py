"""Arrays that hand the result of each NumPy operation on them to a shaker."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache, partialmethod
from typing import Any

import numpy as np

from kernbench.accuracy.references.base import as_theirs
from kernbench.accuracy.tolerance.operations import KINDS, SUMS, Kind, Lineage, Operation
from kernbench.accuracy.tolerance.shaker import Shaker
from kernbench.arrays import compute, dtypes, frameworks, tree
from kernbench.arrays.compute import Array

_SUMMING_METHODS = {"reduce": Kind.SUM} | dict.fromkeys(
    ("accumulate", "reduceat"), Kind.ACCUMULATION
)
_WHOLE = (Kind.MATMUL, Kind.ACCUMULATION, Kind.SOLVER)
# CuPy's own methods would not come through NumPy's functions.
_CUPY_METHODS = ("sum", "mean", "var", "std", "prod", "cumsum", "max", "min")


def traced(array: Array, shaker: Shaker, lineage: Lineage) -> Any:
    """Integer arrays are followed too, because floats may come of them, as in `pixels / 255`."""
    array = compute.whole(array)
    result = array.view(type=_OnHost if isinstance(array, np.ndarray) else _on_gpu())
    result.shaker, result.lineage = shaker, lineage
    return result


def is_traced(value: object) -> bool:
    return isinstance(value, _Traced)


def plain(value: Any) -> Any:
    if not isinstance(value, _Traced):
        return value
    base: Any = np.ndarray if isinstance(value, np.ndarray) else sys.modules["cupy"].ndarray
    return base.view(value, type=base)


class _Traced:
    shaker: Shaker
    lineage: Lineage

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, _Traced):
            self.shaker, self.lineage = source.shaker, source.lineage

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        # np.vectorize names its function "erf (vectorized)", and CuPy its own "cupy_exp".
        name = ufunc.__name__.split()[0].removeprefix("cupy_")
        if method == "at":
            if name != "add" or not _is_float(inputs[0]):
                return as_theirs(ufunc.at, *tree.rebuild(inputs, plain))
            self._apply(Kind.ACCUMULATION, _added_at, inputs, {"out": inputs[0]})
            return None
        if method in _SUMMING_METHODS:
            kind = _SUMMING_METHODS[method] if name == "add" else Kind.OPAQUE
        else:
            kind = KINDS.get(name, Kind.FUNCTION)
        return self._apply(kind, getattr(ufunc, method), inputs, kwargs)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        kind = KINDS.get(func.__name__, Kind.OPAQUE)
        if isinstance(self, np.ndarray) and kind not in _WHOLE:
            # Most functions are made of ufuncs, which come back here one by one.
            before = self.shaker.steps
            returned = as_theirs(np.ndarray.__array_function__, self, func, types, args, kwargs)
            if self.shaker.steps > before and any(map(is_traced, tree.leaves(returned))):
                return returned
            operation = self._operation(Kind.OPAQUE, func, args, kwargs)
            return self._shaken(operation, tree.rebuild(returned, plain))
        return self._apply(kind, func, args, kwargs)

    def __getitem__(self, key: Any) -> Any:
        found = as_theirs(plain(self).__getitem__, tree.rebuild(key, plain))
        return (
            traced(found, self.shaker, self.lineage)
            if _is_float(found) or np.ndim(found)
            else found
        )

    def dot(self, other: Any, out: Any = None) -> Any:
        return np.dot(self, other, out)  # type: ignore[call-overload]

    def _apply(self, kind: Kind, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        # Computed apart from `out`, which may be one of the operands.
        out = kwargs.get("out")
        targets = [] if out is None else list(out) if isinstance(out, tuple) else [out]
        keywords = {key: value for key, value in kwargs.items() if key != "out"}
        if targets and "where" in kwargs and kind not in SUMS:
            keywords["out"] = tuple(plain(target).copy() for target in targets)
        operation = self._operation(kind, func, args, keywords)
        returned = as_theirs(func, *tree.rebuild(args, plain), **tree.rebuild(keywords, plain))
        if kind is Kind.SUM and operation.operands:
            axis, operand = (
                kwargs.get("axis", args[1] if len(args) > 1 else None),
                operation.operands[0],
            )
            operation.terms = operand.size // max(1, np.size(returned))
            operation.is_tree = axis is None or not {-1, operand.ndim - 1}.isdisjoint(
                np.atleast_1d(axis)
            )
        elif func.__name__ == "__call__" and kind is Kind.MATMUL:
            operation.terms = np.shape(args[0])[-1]
        shaken = self._shaken(operation, returned)
        for target, result in zip(targets, tree.leaves(shaken), strict=False):
            plain(target)[...] = plain(result)
            if is_traced(target):
                target.lineage = getattr(result, "lineage", target.lineage)
        return shaken if not targets else targets[0] if len(targets) == 1 else tuple(targets)

    def _operation(self, kind: Kind, func: Callable[..., Any], args: Any, kwargs: Any) -> Operation:
        floats = [leaf for leaf in tree.leaves(args) if frameworks.of(leaf) and _is_float(leaf)]

        def again(change: Callable[[Array], Array]) -> list[Array]:
            changed = tree.rebuild(
                args, lambda a: change(plain(a)) if frameworks.of(a) and _is_float(a) else plain(a)
            )
            returned = as_theirs(func, *changed, **tree.rebuild(kwargs, plain))
            return [_wide(leaf) for leaf in tree.leaves(returned) if _is_float(leaf)]

        lineages = [getattr(leaf, "lineage", Lineage.NONE) for leaf in floats]
        return Operation(kind, list(map(plain, floats)), lineages or [self.lineage], again)

    def _shaken(self, operation: Operation, returned: Any) -> Any:
        # np.vectorize(math.erf) works on arrays of Python floats.
        if (
            getattr(returned, "dtype", None) == np.object_
            and returned.size
            and type(returned.flat[0]) is float
        ):
            returned = returned.astype(np.float64)
        floats = [leaf for leaf in tree.leaves(returned) if _is_float(leaf)]
        if not floats:
            operation.kind = Kind.EXACT
        shaken, lineage = self.shaker.results(operation, list(map(_wide, floats)))
        remaining = iter(shaken)

        def wrap(leaf: Any) -> Any:
            if _is_float(leaf):
                return traced(
                    compute.whole(next(remaining)).astype(leaf.dtype, copy=False),
                    self.shaker,
                    lineage,
                )
            is_whole = frameworks.of(leaf) and leaf.ndim and leaf.dtype.kind in "iu"
            return traced(leaf, self.shaker, Lineage.NONE) if is_whole else leaf

        return tree.rebuild(returned, wrap)


class _OnHost(_Traced, np.ndarray[Any, Any]):
    pass


@cache
def _on_gpu() -> type:
    def through_numpy(self: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        return getattr(np, name)(self, *args, **kwargs)

    def from_cupy(self: Any, kernel: Any, *args: Any, **kwargs: Any) -> Any:
        return self.__array_ufunc__(kernel, "__call__", *args, **kwargs)

    bases = (_Traced, np.lib.mixins.NDArrayOperatorsMixin, sys.modules["cupy"].ndarray)
    methods = {name: partialmethod(through_numpy, name) for name in _CUPY_METHODS}
    return type("_OnGpu", bases, {**methods, "__cupy_override_elementwise_kernel__": from_cupy})


def _added_at(target: Array, indices: Any, values: Any) -> Array:
    result = target.copy()
    as_theirs(compute.namespace(result).add.at, result, indices, values)
    return result


def _is_float(value: Any) -> bool:
    is_array = isinstance(value, np.generic) or frameworks.of(value) is not None
    return is_array and dtypes.is_inexact(value.dtype)


def _wide(array: Any) -> Array:
    return compute.whole(array).astype(dtypes.wide(array.dtype), copy=False)
