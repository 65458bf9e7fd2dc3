"""Derivatives of a NumPy reference by central differences, for many elements in one run."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from kernbench.accuracy.references.numpy_reference import NumpyReference
from kernbench.arrays import compute, frameworks, outputs
from kernbench.arrays.dtypes import Host
from kernbench.call.differentiation import Differentiation
from kernbench.tensors.slots import Slot

# Of a typical element: near the cube root of float64's eps, where differences are most exact.
_STEP = 1e-5
FINEST_SLOPE = 2.0**-52 / _STEP
"""The share of a typical derivative that differences cannot tell from zero."""


@dataclass(frozen=True)
class Groups:
    """The axes of an input along which each slice reaches only its own slice of every output."""

    order: tuple[int, ...]
    """All of the input's axes, with those first."""
    count: int
    output_axes: list[tuple[int, ...]]


class Prober:
    def __init__(self, forward: NumpyReference, plan: Differentiation) -> None:
        self._forward, self._plan = forward, plan
        self._values = {
            s: frameworks.to_host(forward.wide(s)) for s in (*plan.input_variables, *plan.dout)
        }
        pairs = self._pairs(forward)
        self._centre = [output for output, _ in pairs]
        self._douts = [np.ones_like(output) if dout is None else dout for output, dout in pairs]
        self.size = max(1, *(array.size for array in (*self._values.values(), *self._centre)))
        """That of the largest array in a run."""

    def groups(self, slot: Slot, rng: np.random.Generator) -> Groups:
        x = self._values[slot]
        axes: dict[int, list[int]] = {}
        for axis, length in enumerate(x.shape):
            # For each output, the axes that could answer to this one.
            matches = [
                [
                    at
                    for at, n in enumerate(output.shape)
                    if n == length and at not in (taken[i] for taken in axes.values())
                ]
                for i, output in enumerate(self._centre)
            ]
            half = rng.permutation(length) % 2 == 0
            for chosen in (half, ~half) if length > 1 and all(matches) else ():
                nudge = rng.uniform(1, 2, x.shape) * np.expand_dims(
                    chosen, tuple(range(1, x.ndim - axis))
                )
                moved = self._moved(slot, nudge * self._step(slot))
                matches = [
                    [at for at in found if not change.compress(~chosen, at).any()]
                    for found, change in zip(matches, moved, strict=True)
                ]
            if length > 1 and all(matches):
                axes[axis] = [found[0] for found in matches]
        order = (*axes, *(axis for axis in range(x.ndim) if axis not in axes))
        output_axes = [tuple(taken[i] for taken in axes.values()) for i in range(len(self._centre))]
        return Groups(order, math.prod(x.shape[axis] for axis in axes), output_axes)

    def slopes(self, slot: Slot, groups: Groups, direction: Host) -> tuple[Host, Host]:
        """Each group's derivative, and how far that may be off: much, at a kink such as relu's."""
        shape, step = self._values[slot].shape, self._step(slot)
        shift = direction.reshape([shape[axis] for axis in groups.order]).transpose(
            np.argsort(groups.order)
        )
        change, noise = {}, np.zeros(groups.count)
        for fraction in (-1, -0.5, 0.5, 1):
            moved = self._moved(slot, shift * (fraction * step))
            change[fraction] = _by_group(
                [d * m for d, m in zip(self._douts, moved, strict=True)], groups
            )
            if fraction == 1:
                reached = zip(self._douts, self._centre, moved, strict=True)
                noise = np.sqrt(
                    _by_group([np.square(d * c) * (m != 0) for d, c, m in reached], groups)
                )
        coarse, fine = (change[1] - change[-1]) / (2 * step), (change[0.5] - change[-0.5]) / step
        bend = (change[1] + change[-1] - 4 * (change[0.5] + change[-0.5])) / step
        return (4 * fine - coarse) / 3, abs(coarse - fine) + abs(bend) + 4 * 2.0**-52 * noise / step

    def _step(self, slot: Slot) -> float:
        return _STEP * (float(np.median(np.abs(compute.spaced(self._values[slot], 4096)))) or 1.0)

    def _moved(self, slot: Slot, shift: Host) -> list[Host]:
        pairs = self._pairs(self._forward.on({slot: compute.whole(self._values[slot] + shift)}))
        return [output - centre for (output, _), centre in zip(pairs, self._centre, strict=True)]

    def _pairs(self, forward: NumpyReference) -> list[tuple[Host, Host | None]]:
        answer = forward.exact()
        found = (None if array is None else frameworks.to_host(array) for array in answer.arrays)
        douts = [self._values[slot] for slot in self._plan.dout]
        return self._plan.differentiated(outputs.filled(answer.outline, found), douts)


def _by_group(arrays: list[Host], groups: Groups) -> Host:
    total = np.zeros(groups.count)
    for array, axes in zip(arrays, groups.output_axes, strict=True):
        total += (
            np.moveaxis(np.asarray(array), axes, range(len(axes)))
            .reshape(groups.count, -1)
            .sum(axis=1)
        )
    return total
