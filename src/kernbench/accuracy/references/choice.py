"""Which framework's arrays a reference gets."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from kernbench.accuracy.canonical import Canonical
from kernbench.accuracy.references.base import Reference, ReturnedNothing
from kernbench.accuracy.references.numpy_reference import (
    CupyReference,
    NumpyReference,
    ReturnedJaxArrays,
    has_jax_arrays,
)
from kernbench.arrays import dtypes, frameworks, modules
from kernbench.call.call import Call
from kernbench.definitions.implementation import Implementation
from kernbench.errors import KernbenchError, UsageError, first_line, is_out_of_memory

# From this many elements on, copying to the host only to find that NumPy will not do is slow.
_FEWEST_FOR_REHEARSAL = 1 << 20


def candidates(call: Call) -> list[str]:
    """In the order in which they are tried."""
    given = call.options.reference
    if isinstance(given, Implementation) and given.framework:
        return [given.framework]
    if modules.behind(call.reference_function) is not None:
        return ["torch"]
    used = [slot.framework.name for slot in call.arguments.inputs]
    used += [each.framework or "" for each in call.implementations.values()]
    return ["numpy", *(name for name in dict.fromkeys(used) if name in ("torch", "jax"))]


def reference(call: Call, framework: str, *, gradients: bool = False) -> Reference:
    kind: type[Reference] = NumpyReference
    if framework == "torch":
        from kernbench.accuracy.references.torch_reference import TorchReference as kind
    elif framework == "jax":
        from kernbench.accuracy.references.jax_reference import JaxReference as kind
    elif framework == "cupy":
        if not frameworks.serves("cupy", call.device.location.partition(":")[0]):
            raise UsageError(
                f"a CuPy reference cannot run on {call.device.name}; leave out its framework="
            )
        kind = CupyReference
    made = kind(
        call.reference_function, call.arguments, call.device, call.differentiation, gradients
    )
    if call.options.canonical and not gradients:
        made.canonical = Canonical(call.options.canonical, framework, made.device.location)
    return made


def first_that_runs(call: Call, attempt: Callable[[Reference], Any]) -> tuple[str, Any]:
    """The framework for which `attempt` does not raise, and what it returns."""
    names, failures = candidates(call), {}
    if len(names) > 1 and _fails_in_numpy(call):
        names = [*names[1:], "numpy"]
    for name in names:
        try:
            return name, attempt(reference(call, name))
        except ReturnedJaxArrays:
            return "jax", attempt(reference(call, "jax"))
        except Exception as error:
            is_ours = isinstance(error, KernbenchError) and not isinstance(error, ReturnedNothing)
            if len(names) == 1 or is_ours or is_out_of_memory(error):
                raise
            failures[name] = error
    own = next(name for name in names if name != "numpy")
    failures[own].add_note(
        f"raised by the reference, on float64 {own} arrays; "
        f"on NumPy's it raised: {first_line(failures['numpy'])}"
    )
    raise failures[own]


def _fails_in_numpy(call: Call) -> bool:
    """Found out on arrays that have shapes but no values."""
    inputs = call.arguments.inputs
    if sum(slot.size for slot in inputs) < _FEWEST_FOR_REHEARSAL:
        return False
    douts = call.differentiation.dout if call.differentiation else []
    hollow = {s: _hollow(s.shape, dtypes.wide(s.dtype)) for s in inputs if s not in douts}
    try:
        with np.errstate(all="ignore"):
            returned = call.arguments.call_on(call.reference_function, hollow)
    except _NeedsValues:
        return False
    except Exception:  # noqa: BLE001 - NumPy is still tried, after the others
        return True
    return has_jax_arrays(returned)


class _NeedsValues(BaseException):
    """Not an Exception, so that the reference cannot catch it."""


class _Hollow(np.ndarray[Any, Any]):
    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        shapes: list[Any] = [getattr(each, "shape", ()) for each in inputs]
        if method != "__call__" or kwargs or ufunc.nout > 1:
            raise _NeedsValues
        if ufunc is np.matmul and min(map(len, shapes)) > 1:
            stack = np.broadcast_shapes(shapes[0][:-2], shapes[1][:-2])
            return _hollow((*stack, shapes[0][-2], shapes[1][-1]), self.dtype)
        if ufunc.signature:
            raise _NeedsValues
        one = ufunc(*(np.ones((), i.dtype) if isinstance(i, np.ndarray) else i for i in inputs))
        return _hollow(np.broadcast_shapes(*shapes), np.asarray(one).dtype)

    def __array_function__(self, *_: Any, **__: Any) -> Any:
        raise _NeedsValues

    __setitem__ = __array_function__


def _hollow(shape: tuple[int, ...], dtype: dtypes.DType) -> Any:
    return np.broadcast_to(np.ones((), dtype), shape).view(_Hollow)
