"""Judging a call whole where its float64 reference fits in memory, and in parts where not."""

from __future__ import annotations

import math
from typing import Any

from kernbench.accuracy.parts import Expect, InParts
from kernbench.accuracy.references.base import Reference, is_out_of_memory
from kernbench.accuracy.structure import Shape
from kernbench.accuracy.verdict import Accepted, Judge
from kernbench.arrays import dtypes
from kernbench.errors import DeviceError, first_line

# Float64 copies of the inputs, results, noise and temporaries come to this many times the first.
_ROOM = 16
_ALWAYS_FITS = 64 << 20


class Fitting:
    def __init__(self, reference: Reference, expect: Expect) -> None:
        self._reference, self._expect = reference, expect
        arguments, device = reference.arguments, reference.device
        inputs, results = (
            sum(slot.size * dtypes.wide(slot.dtype).itemsize for slot in slots)
            for slots in (arguments.inputs, arguments.outputs)
        )
        is_tight = inputs > _ALWAYS_FITS and _ROOM * inputs > (device.free_bytes() or math.inf)
        self._judge: Judge | None = InParts.find(reference, expect) if is_tight else None
        if self._judge is None:
            device.require_memory(
                inputs + 2 * results, "checking this call against its float64 reference"
            )
            try:
                self._judge = expect(reference)
                return
            except Exception as error:  # noqa: BLE001 - raised again unless it is for want of memory
                cause = _want_of_memory(error)
            self._fall_back(cause)

    def shapes(self) -> list[Shape | None]:
        assert self._judge is not None
        return self._judge.shapes()

    def judge(self, returned: Any) -> Accepted:
        assert self._judge is not None
        try:
            return self._judge.judge(returned)
        except Exception as error:
            if isinstance(self._judge, InParts):
                raise
            cause = _want_of_memory(error)
        self._fall_back(cause)
        return self.judge(returned)

    def _fall_back(self, cause: str) -> None:
        """Outside of any handler, since a traceback holds on to the arrays."""
        self._judge = None
        self._judge = InParts.find(self._reference, self._expect)
        if self._judge is None:
            raise DeviceError(
                f"the float64 reference does not fit on {self._reference.device.name}, and cannot "
                f"be run in slices ({cause:.80}); use a smaller size"
            )


def _want_of_memory(error: Exception) -> str:
    if not is_out_of_memory(error):
        raise error
    return first_line(error)
