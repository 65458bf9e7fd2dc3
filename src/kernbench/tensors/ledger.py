"""What the factory remembers about each array of one test."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import numpy as np

from kernbench.tensors import frameworks, markers
from kernbench.tensors.dtypes import DType, Host
from kernbench.tensors.frameworks.base import Layout, MutableFramework
from kernbench.tensors.recipes import Recipe

GUARD_BYTES = 4096


class Role(Enum):
    INPUT = auto()
    CONSTANT = auto()
    OUTPUT = auto()
    SCRATCH = auto()


class GuardedBuffer:
    """An array with a band of marker values on either side."""

    def __init__(
        self,
        framework: MutableFramework,
        shape: tuple[int, ...],
        dtype: DType,
        location: str,
        serial: int,
    ) -> None:
        nbytes = int(np.prod(shape)) * dtype.itemsize
        self._framework = framework
        self.raw = framework.allocate(nbytes + 2 * GUARD_BYTES, location)
        self.band: Host = np.frombuffer(
            bytearray(markers.guard(dtype, serial).tobytes() * (GUARD_BYTES // dtype.itemsize)),
            np.uint8,
        )
        self.before, self.after = self.raw[:GUARD_BYTES], self.raw[-GUARD_BYTES:]
        self.mend()
        margin = GUARD_BYTES // dtype.itemsize
        self.array = framework.view(self.raw, dtype)[margin:-margin].reshape(shape)

    def mend(self) -> None:
        self._framework.write(self.before, self.band)
        self._framework.write(self.after, self.band)


@dataclass(eq=False)
class Entry:
    array: Any
    role: Role
    buffer: GuardedBuffer | None = None
    recipe: Recipe | None = None
    checksum: int = 0
    layout: Layout | None = field(init=False)

    def __post_init__(self) -> None:
        self.layout = layout_of(self.array)


class Ledger:
    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.draws = 0
        self.entries: list[Entry] = []
        self._by_identity: dict[object, Entry] = {}

    def add(self, entry: Entry) -> Any:
        self.entries.append(entry)
        self._by_identity[identity(entry.array)] = entry
        return entry.array

    def exact(self, array: Any) -> Entry | None:
        return self._by_identity.get(identity(array))

    def holding(self, array: Any) -> Entry | None:
        """The guarded array that `array` is, or is a view of."""
        exact, layout = self.exact(array), layout_of(array)
        if (exact and exact.buffer) or layout is None:
            return exact
        guarded = (e for e in self.entries if e.buffer and e.layout)
        return next((e for e in guarded if e.layout and e.layout.may_overlap(layout)), exact)

    def clear(self) -> None:
        self.entries.clear()
        self._by_identity.clear()


def layout_of(array: Any) -> Layout | None:
    framework = frameworks.owner(array)
    return framework.layout(array) if isinstance(framework, MutableFramework) else None


def identity(array: Any) -> object:
    """Equal for two arrays that are the same elements of the same memory."""
    return id(array) if 0 in array.shape else layout_of(array) or id(array)
