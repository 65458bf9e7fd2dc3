"""Finding an axis along which a reference treats each slice alone, as it does a batch.

These are guesses, which are tested by running the reference on some slices.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from kernbench.accuracy.references.base import Reference
from kernbench.accuracy.tolerance import bounds, rows
from kernbench.arrays import compute
from kernbench.arrays.compute import Array
from kernbench.arrays.dtypes import Host
from kernbench.tensors.slots import Slot

_SHORTEST_AXIS = 4
_MOST_TRIED = 6
# Float64 sums in another order differ by far less than this share of the largest result.
_ALIKE = 1e-11


@dataclass(frozen=True)
class Split:
    length: int
    axes: dict[Slot, int]
    """The inputs that are sliced. The others are given whole."""

    def of(self, reference: Reference, at: Host | slice) -> Reference:
        parts = {
            slot: compute.take(reference.values(slot), axis, at) for slot, axis in self.axes.items()
        }
        return reference.on(parts)


def candidates(reference: Reference, shape: Sequence[int]) -> Iterator[tuple[int, Split]]:
    """Axes of `shape`, each with a way to slice the inputs, the likeliest first."""
    return islice(_candidates(reference, shape), _MOST_TRIED)


def _candidates(reference: Reference, shape: Sequence[int]) -> Iterator[tuple[int, Split]]:
    shapes = {slot: tuple(reference.values(slot).shape) for slot in reference.arguments.inputs}
    for axis, length in enumerate(shape):
        axes: dict[Slot, int] = {}
        for slot, dims in shapes.items():
            aligned = axis - len(shape) + len(dims)
            matching = [a for a in (aligned, *range(len(dims))) if a >= 0 and dims[a] == length]
            axes |= {slot: matching[0]} if matching else {}
        alike = {slot: at for slot, at in axes.items() if len(shapes[slot]) == len(shape)}
        ways = [axes, alike, dict(islice(axes.items(), 1)), dict(islice(axes.items(), 1, None))]
        for index, way in enumerate(ways if length >= _SHORTEST_AXIS else ()):
            if way and way not in ways[:index]:
                yield axis, Split(length, way)


def alike(first: Array, second: Array) -> bool:
    if first is None or second is None or tuple(first.shape) != tuple(second.shape):
        return first is None and second is None
    if not compute.size(first):
        return True
    with np.errstate(all="ignore"):
        gap = bounds.errors(compute.beside(first, second), second)[1]
        return float(gap.max()) <= _ALIKE * float(rows.sizes(second).max())
