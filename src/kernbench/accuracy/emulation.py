"""Arrays on which a NumPy reference computes in a kernel's precision.

Narrow inputs alone would not do: a constant such as `np.sqrt(2 / np.pi)` lifts everything after
it to float64, and NumPy adds up half types in half precision, which kernels do not.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from kernbench.arrays import chunks, dtypes, tree
from kernbench.arrays.dtypes import Host
from kernbench.arrays.precision import Precision

# Libraries may differ in the last bits of these, which matters where the result then cancels.
_ARITHMETIC = (np.add, np.subtract, np.multiply, np.matmul)
_APPROXIMATED = {"exp", "exp2", "log", "log2", "sin", "cos", "cosh", "tanh", "erf", "expit"}


def narrowed(values: Host, precision: Precision) -> Host:
    """A copy of `values` whose every float result in NumPy is rounded to `precision`."""
    array = _carry(values, precision, copy=True) if _is_float(values) else values.copy()
    _round(array, precision)
    return _wrap(array, precision)  # type: ignore[no-any-return]


def is_narrow(value: object) -> bool:
    """False for the result of a reference that left NumPy's operations, as by `np.asarray`."""
    return isinstance(value, _Narrow)


class _Narrow(np.ndarray[Any, Any]):
    precision: Precision

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, _Narrow):
            self.precision = source.precision

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        precision, given_out = self.precision, kwargs.get("out")
        operands = [_carry(_unwrap(operand), precision) for operand in inputs]
        mixed = ufunc in _ARITHMETIC and any(map(_is_real, operands))
        if method == "__call__" and (mixed or ufunc is np.true_divide):
            operands = [_carry(o.astype(float), precision) if _is_whole(o) else o for o in operands]
        if method == "at":
            operands[0] = _unwrap(inputs[0])
        result = getattr(ufunc, method)(*operands, **tree.rebuild(kwargs, _unwrap))
        # np.vectorize(math.erf) works on arrays of Python floats.
        if getattr(result, "dtype", None) == np.object_ and type(result.flat[0]) is float:
            result = _carry(result.astype(np.float64), precision)
        if not _is_float(result):
            return given_out[0] if given_out else _wrap(result, precision)
        result = np.asarray(result)
        if ufunc.__name__.split()[0] in _APPROXIMATED:
            result *= 1 - max(1, precision.roundings / 4) * precision.eps
        _round(result, precision)
        return given_out[0] if given_out else _wrap(result, precision)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(func, types, args, kwargs)
        return tree.rebuild(result, lambda leaf: _wrap(leaf, self.precision))


def _is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) and dtypes.is_inexact(value.dtype)


def _is_real(value: Any) -> bool:
    return isinstance(value, float) or _is_float(value)


def _is_whole(value: Any) -> bool:
    """An integer array. It is followed because floats may come of it, as in `pixels / 255`."""
    return isinstance(value, np.ndarray) and value.dtype.kind in "iu"


def _wrap(value: Any, precision: Precision) -> Any:
    if not (_is_float(value) or _is_whole(value)) or isinstance(value, _Narrow):
        return value
    array = np.asarray(value).view(_Narrow)
    array.precision = precision
    return array


def _unwrap(value: Any) -> Any:
    return value.view(np.ndarray) if isinstance(value, _Narrow) else value


def _carry(value: Any, precision: Precision, copy: bool = False) -> Any:
    """In float32 or float64, whichever carries this precision."""
    if not _is_float(value):
        return value
    size = 8 if precision.mantissa_bits > 23 else 4
    carrier = f"c{2 * size}" if value.dtype.kind == "c" else f"f{size}"
    return np.array(value, carrier, order="C") if copy else np.asarray(value, carrier)


def _round(array: Host, precision: Precision) -> None:
    """Drop the bits that the precision lacks, and flush subnormals as a GPU may."""
    if array.dtype != np.float32 or not array.flags.forc:
        return
    flat, spare = array.ravel(order="K"), 23 - min(23, precision.mantissa_bits)
    for span in chunks.spans(flat.size):
        piece = flat[span]
        piece[np.abs(piece) < np.finfo(np.float32).smallest_normal] = 0
        if spare:
            bits = piece.view(np.uint32)
            bits += 1 << (spare - 1)
            bits &= 0xFFFFFFFF >> spare << spare
