"""The error of an activation function that is written with cancellation.

tanh from exp, sigmoid from tanh, GELU, ELU and softplus are all honestly computed by way of
`1 + something`, which errs by a rounding of 1 however small the result. A reference that avoids
that cannot show it, so such functions are recognised by their shape. exp is not one: it outgrows
them, and stays held to its small results.
"""

from __future__ import annotations

import numpy as np

from kernbench.accuracy.reference import Reference, widened
from kernbench.arrays import chunks
from kernbench.arrays.dtypes import Host
from kernbench.arrays.precision import Precision

_REACH = 8
_GRID = np.linspace(-_REACH, _REACH, 33)
_ROUNDINGS_OF_ONE = 3


def add_allowance(
    reference: Reference, expected: list[Host], precision: Precision, amounts: list[Host]
) -> None:
    inputs = {slot: reference.values(slot) for slot in reference.arguments.inputs}
    arrays = [slot for slot, x in inputs.items() if x.size > 1 or len(inputs) == 1]
    if len(arrays) != 1 or len(expected) != 1 or arrays[0] not in reference.floats:
        return
    x = inputs[arrays[0]]
    if x.shape != expected[0].shape or "c" in (x.dtype.kind, expected[0].dtype.kind):
        return
    # Forwards and backwards: only an elementwise function gives each point one value.
    grid = np.concatenate([_GRID, _GRID[::-1], _GRID[:3]]).reshape(*[1] * (x.ndim - 1), -1)
    curves = [
        reference.on(inputs | {arrays[0]: points}).varied(lambda _, v: widened(v), [points])
        for points in (grid, grid[..., : _GRID.size])
    ]
    if curves[0] is None or curves[1] is None:
        return
    both_ways, curve = (widened(found[0]).ravel() for found in curves if found)
    mirrored = np.concatenate([curve, curve[::-1], curve[:3]])
    if not (np.allclose(both_ways, mirrored, 1e-9, 0) and _is_activation(curve)):
        return
    # GELU and its kin multiply what has cancelled by x.
    reach = _REACH if abs(curve[-1]) > _REACH / 2 else 1
    unit = _ROUNDINGS_OF_ONE * precision.accumulator_eps
    for span in chunks.spans(x.size):
        amounts[0][span] += unit * np.fmin(np.fmax(np.abs(widened(chunks.take(x, span))), 1), reach)


def _is_activation(curve: Host) -> bool:
    """Curved, of size 1 near 2, and at most linear beyond."""
    sizes = np.abs(curve)
    return bool(
        (sizes <= 2 * np.maximum(1, np.abs(_GRID))).all()
        and sizes[np.abs(_GRID) == 2].max() >= 0.25
        and np.count_nonzero(np.abs(np.diff(curve, 2)) > 1e-4) >= 8
    )
