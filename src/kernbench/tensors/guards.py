"""The bands of marker values around each array that the factory makes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kernbench.arrays.dtypes import DType, Host
from kernbench.arrays.frameworks.base import MutableFramework
from kernbench.tensors import markers

GUARD_BYTES = 4096


class GuardedBuffer:
    """An array with a band on either side, laid over the bytes in `raw`."""

    def __init__(
        self,
        framework: MutableFramework,
        raw: Any,
        shape: tuple[int, ...],
        dtype: DType,
        serial: int,
    ) -> None:
        self._framework, self.serial, self.dtype = framework, serial, dtype
        margin = GUARD_BYTES // dtype.itemsize
        self.band = self._band(0)
        self.before, self.after = raw[:GUARD_BYTES], raw[-GUARD_BYTES:]
        self.array = framework.view(raw, dtype)[margin:-margin].reshape(shape)

    def mend(self, turn: int | None = None) -> None:
        """Write the bands anew: as they were, or with the values of that turn."""
        self.band = self.band if turn is None else self._band(turn)
        self._framework.write(self.before, self.band)
        self._framework.write(self.after, self.band)

    def _band(self, turn: int) -> Host:
        value = markers.guard(self.dtype, self.serial, turn)
        return np.tile(value, GUARD_BYTES // self.dtype.itemsize).view(np.uint8)


def bytes_for(shape: tuple[int, ...], dtype: DType) -> int:
    return math.prod(shape) * dtype.itemsize + 2 * GUARD_BYTES
