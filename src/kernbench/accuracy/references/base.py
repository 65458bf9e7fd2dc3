"""What the references of all frameworks have in common."""

from __future__ import annotations

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kernbench.accuracy.canonical import Canonical
from kernbench.accuracy.tolerance.shaker import Shaker
from kernbench.arrays import compute, dtypes, frameworks, modules, outputs, signatures
from kernbench.arrays.compute import Array
from kernbench.call.differentiation import Differentiation
from kernbench.devices import threads
from kernbench.devices.base import Device
from kernbench.devices.cpu import HOST
from kernbench.errors import UsageError, is_out_of_memory
from kernbench.support.limits import usable_cores
from kernbench.tensors.arguments import Arguments
from kernbench.tensors.slots import Slot
from kernbench.workers import crash_context

# Below this many input elements, waking other threads costs more than they save.
_FEWEST_FOR_THREADS = 1 << 20


class ReturnedNothing(UsageError):
    """As NumPy's `x.sort()` does, where another framework's returns the result."""


@dataclass(frozen=True)
class Answer:
    arrays: list[Array]
    """One for each output: in float64 unless it holds integers, or None."""
    outline: outputs.Outline = None


class Reference(ABC):
    """A reference on the inputs of the present draw. With `gradients`, its backward pass."""

    framework: str

    def __init__(
        self,
        fn: Callable[..., Any],
        arguments: Arguments,
        device: Device,
        plan: Differentiation | None,
        gradients: bool,
    ) -> None:
        self.fn, self.arguments = fn, arguments
        self.plan = plan if gradients else None
        self._douts = plan.dout if plan else []
        self.kernel_device = device
        on_gpu = self.framework != "numpy" and device.location.startswith("cuda")
        self.device = device if on_gpu else HOST
        """Where it runs."""
        self.canonical: Canonical | None = None
        self._parts: dict[Slot, Any] = {}
        self._is_single = False

    def on(self, parts: dict[Slot, Any]) -> Self:
        """The same reference with some of its inputs replaced."""
        other = copy.copy(self)
        other._parts = self._parts | parts
        return other

    def in_float32(self) -> Self:
        """The same reference, computing as a kernel would."""
        other = copy.copy(self)
        other._is_single = True
        return other

    def values(self, slot: Slot) -> Any:
        return self._parts[slot] if slot in self._parts else self.arguments.values(slot)

    def exact(self) -> Answer:
        self._require_fitting_signature()
        return self._answer(None)

    def attempt(self, shaker: Shaker | None) -> list[Array] | None:
        """None if the reference raises: the test never promised that it takes such values."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return self._answer(shaker).arrays
        except Exception as error:
            if is_out_of_memory(error):
                raise
            return None

    def own_outputs(self) -> list[Any]:
        """For the arguments as they are, where the framework has rules for dtypes and it runs."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return self._run_as_given()
        except Exception as error:
            if is_out_of_memory(error):
                raise
            return []

    def own_dtypes(self) -> list[dtypes.DType | None]:
        return [frameworks.dtype_of(o) if frameworks.of(o) else None for o in self.own_outputs()]

    def _run_as_given(self) -> list[Any]:
        return []

    @abstractmethod
    def _run(self, shaker: Shaker | None) -> Any:
        """What the function returns, or the list of its gradients."""

    def _call(self, arrays: dict[Slot, Any]) -> Any:
        return self._bound(arrays)()

    def _bound(self, arrays: dict[Slot, Any]) -> Callable[[], Any]:
        given = {s: a for s, a in arrays.items() if s not in self._douts}
        return self.arguments.bound(self.fn, given)

    def _answer(self, shaker: Shaker | None) -> Answer:
        size = sum(compute.size(self.values(slot)) for slot in self.arguments.inputs)
        size += sum(map(compute.size, modules.tensors(self.fn)))
        is_large = size >= _FEWEST_FOR_THREADS and self.device is HOST
        cores = threads.fixed(usable_cores()) if is_large else nullcontext()
        # Whether a non-finite result matters is judged later, with a better message.
        with cores, np.errstate(all="ignore"):
            crash_context.note_running("the reference")
            returned = self._run(shaker)
            crash_context.note_running("")
            if self.canonical:
                self.canonical.outline = self.canonical.outline or outputs.outline(returned)
                returned = self.canonical.of(map(_wide, outputs.split(returned)))
        return Answer(list(map(_wide, outputs.split(returned))), outputs.outline(returned))

    def _require_fitting_signature(self) -> None:
        accepted, arguments = signatures.parameters(self.fn), self.arguments
        if accepted is None or all(slot.is_input for slot in arguments.slots):
            return
        needed = [
            p.name for p in accepted if p.kind <= p.POSITIONAL_OR_KEYWORD and p.default is p.empty
        ]
        given, keywords = arguments.call_on(lambda *a, **k: (a, k), dict.fromkeys(arguments.inputs))
        if missing := [name for name in needed[len(given) :] if name not in keywords]:
            raise UsageError(
                f"the reference wants {missing[-1]!r}, but it is not given arrays from "
                "tensors.empty or tensors.scratch; drop that parameter and return the result"
            )


def _wide(output: Any) -> Array:
    if output is None:
        return None
    array = compute.computable(output)
    dtype = frameworks.dtype_of(array)
    if not dtypes.is_numeric(dtype):
        raise UsageError(
            f"the reference returned {array.reshape(-1)[:1].tolist()!r:.60}, not numbers; "
            "return the expected array, or a tuple of them"
        )
    layout = frameworks.layout_of(array)
    assert layout is not None
    is_row_major = layout.is_dense and list(layout.strides) == sorted(layout.strides, reverse=True)
    return array if dtype == dtypes.wide(dtype) and is_row_major else compute.widened(array)
