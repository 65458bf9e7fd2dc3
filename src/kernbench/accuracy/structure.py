"""Type, shape and dtype, which are checked before any value."""

from __future__ import annotations

from numbers import Number
from typing import Any

import numpy as np

from kernbench.accuracy.compare import largest_finite
from kernbench.accuracy.verdict import Wrong
from kernbench.arrays import dtypes, frameworks, precision
from kernbench.arrays.dtypes import DType, Host
from kernbench.call.options import CallOptions
from kernbench.tensors.arguments import Arguments


def in_order(output: Any, names: list[Any] | None) -> Any:
    """Two dicts are matched by key; anything else by position."""
    if names is None or not isinstance(output, dict):
        return output
    if output.keys() != set(names):
        raise Wrong(f"its outputs are {list(output)}, but the reference's are {names}")
    return {name: output[name] for name in names}


def require_arrays(outputs: list[Any]) -> None:
    for output in outputs:
        if output is None:
            raise Wrong(
                "it returned None; return the result, write it into an array from tensors.empty, "
                "or name the arguments that it overwrites in outputs=[...]"
            )
        if not (frameworks.of(output) or isinstance(output, Number | np.generic | list)):
            raise Wrong(f"it returned a {type(output).__name__}, not an array or a number")


def output_label(index: int, count: int, arguments: Arguments) -> str:
    label = "the output" if count == 1 else f"output {index + 1} of {count}"
    return f"{label} ({arguments.outputs[index].label})" if arguments.outputs else label


def require_shapes(hosts: list[Host], shapes: list[tuple[int, ...]], arguments: Arguments) -> None:
    if len(hosts) != len(shapes):
        raise Wrong(
            f"it has {len(hosts)} output(s), but the reference has {len(shapes)}; "
            "return one array for each, in the same order"
        )
    for index, (host, shape) in enumerate(zip(hosts, shapes, strict=True)):
        if host.shape != shape:
            label = output_label(index, len(hosts), arguments)
            raise Wrong(f"{label} has shape {host.shape}, but the reference gives {shape}")
    empty_input = any(slot.size == 0 for slot in arguments.inputs)
    if not hosts or (all(host.size == 0 for host in hosts) and not empty_input):
        raise Wrong("the result is empty although no input is, so this check cannot fail")


def judged_dtype(
    index: int,
    outputs: list[Any],
    got: Host,
    expected: Host,
    arguments: Arguments,
    options: CallOptions,
) -> DType:
    """The dtype whose precision this output is held to. Raises if it has another."""
    label = output_label(index, len(outputs), arguments)
    chosen = (options.rtol, options.atol, options.precision) != (None, None, None)
    if dtypes.is_inexact(got.dtype) and not dtypes.is_inexact(expected.dtype) and not chosen:
        if largest_finite(expected) > 2 / precision.of(got.dtype, None).eps:
            raise Wrong(f"{label} is {got.dtype}, which cannot hold every integer of the reference")
        return expected.dtype
    if arguments.outputs:
        return got.dtype
    declared = _declared(options.out_dtype, index, len(outputs), expected)
    widest = arguments.widest_float
    if not dtypes.is_inexact(got.dtype):
        if declared is not None and got.dtype != declared and frameworks.of(outputs[index]):
            raise Wrong(f"{label} is {got.dtype}, but out_dtype= says {declared}")
        return got.dtype
    if declared is None and widest is None:
        return got.dtype
    wanted = widest if declared is None else declared
    assert wanted is not None
    # Numba and C hand back Python floats whatever they computed in.
    is_scalar = frameworks.of(outputs[index]) is None
    if is_scalar or dtypes.real_part(got.dtype) == dtypes.real_part(wanted):
        return wanted if is_scalar else got.dtype
    source = "the widest float input is" if declared is None else "out_dtype= says"
    raise Wrong(
        f"{label} is {got.dtype}, but {source} {wanted}; "
        f"if that is intended, pass out_dtype={got.dtype.name!r}"
    )


def _declared(out_dtype: tuple[DType, ...], index: int, count: int, expected: Host) -> DType | None:
    """One float dtype speaks for the float outputs; a sequence speaks for each in turn."""
    if len(out_dtype) == count:
        return out_dtype[index]
    if len(out_dtype) > 1:
        raise Wrong(f"it has {count} output(s), but out_dtype= names {len(out_dtype)}")
    alike = out_dtype and dtypes.is_inexact(out_dtype[0]) == dtypes.is_inexact(expected.dtype)
    return out_dtype[0] if alike else None
