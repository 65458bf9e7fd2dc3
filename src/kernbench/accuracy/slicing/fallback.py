"""Judging a call whole where its float64 reference fits in memory, and in slices where not."""

from __future__ import annotations

import math
from typing import Any

from kernbench.accuracy.references.base import Reference
from kernbench.accuracy.slicing.sliced_oracle import Expect, SlicedOracle
from kernbench.accuracy.verdict import CheckVerdict, Oracle, Shape
from kernbench.arrays import compute, dtypes, modules
from kernbench.errors import DeviceError, first_line, is_out_of_memory

# Float64 copies of the inputs, results, noise and temporaries come to this many times the first.
_ROOM = 16
_ALWAYS_FITS = 64 << 20


class WholeOrSliced:
    def __init__(self, reference: Reference, expect: Expect) -> None:
        self._reference, self._expect = reference, expect
        arguments, device = reference.arguments, reference.device
        inputs, results = (
            sum(slot.size * dtypes.wide(slot.dtype).itemsize for slot in slots)
            for slots in (arguments.inputs, arguments.outputs)
        )
        weights = sum(8 * compute.size(tensor) for tensor in modules.tensors(reference.fn))
        # Slices do not help with these, since each slice needs them all.
        device.require_memory(weights, "a float64 copy of the reference's parameters")
        is_tight = inputs > _ALWAYS_FITS and _ROOM * inputs > (device.free_bytes() or math.inf)
        self._oracle: Oracle | None = SlicedOracle.find(reference, expect) if is_tight else None
        if self._oracle is None:
            device.require_memory(
                weights + inputs + 2 * results, "checking this call against its float64 reference"
            )
            try:
                self._oracle = expect(reference)
                return
            except Exception as error:  # noqa: BLE001 - raised again unless it is for want of memory
                cause = _want_of_memory(error)
            self._fall_back(cause)

    def shapes(self) -> list[Shape | None]:
        assert self._oracle is not None
        return self._oracle.shapes()

    def judge(self, returned: Any) -> CheckVerdict:
        assert self._oracle is not None
        try:
            return self._oracle.judge(returned)
        except Exception as error:  # noqa: BLE001 - raised again unless it is for want of memory
            cause = _want_of_memory(error)
        if isinstance(self._oracle, SlicedOracle):
            raise self._too_large("even in slices", cause)
        self._fall_back(cause)
        return self.judge(returned)

    def _fall_back(self, cause: str) -> None:
        """Outside of any handler, since a traceback holds on to the arrays."""
        self._oracle = None
        self._oracle = SlicedOracle.find(self._reference, self._expect)
        if self._oracle is None:
            raise self._too_large("and cannot be run in slices", cause)

    def _too_large(self, slices: str, cause: str) -> DeviceError:
        return DeviceError(
            f"the float64 reference does not fit on {self._reference.device.name}, {slices} "
            f"({cause:.80}); use a smaller size"
        )


def _want_of_memory(error: Exception) -> str:
    if not is_out_of_memory(error):
        raise error
    return first_line(error)
