"""The error of adding terms up, in whichever order a kernel takes them."""

from __future__ import annotations

import math

import numpy as np

from kernbench.accuracy.tolerance import rows
from kernbench.accuracy.tolerance.operations import Kind, Lineage, Operation
from kernbench.arrays import compute, frameworks
from kernbench.arrays.compute import Array

ANY_ORDER_TERMS = 4096
"""Beyond this, a running float32 sum can err as much as one with a term missing."""

# A rounding errs by 0.21 eps of its result, rms. Partial sums that grow evenly to S have an rms
# of S / sqrt(3), and those that wander to S one of S / sqrt(2).
_GROWING, _WANDERING = 0.21 / math.sqrt(3), 0.21 / math.sqrt(2)
# They wander by the terms' rms, which is this many mean magnitudes for products of normal values.
_RMS_OF_PRODUCTS = math.pi / 2
# Equal terms round the same way each time: the errors reach n / 4 eps, which is 4 of these.
_REPEATING = 1 / 16
_FEW_VALUES = 64
# CPU libraries add up a softmax's row in one running sum for each vector lane. The longest that
# is allowed for is that of a large vocabulary.
_FEWEST_LANES, _LONGEST_LANE = 4, 1 << 16
# A sum loses about a third of what is too small for its final value, as it is smaller on the way.
# The five or so deviations that are allowed then come to twice that loss.
_VANISHING = 1 / 8


def count(operation: Operation, index: int) -> float:
    """The most terms that go into one element of the operation's result at `index`."""
    if operation.terms is not None:
        return max(1, operation.terms)
    ones = operation.again(lambda array: compute.namespace(array).ones_like(array))
    return max(1.0, float(abs(ones[index]).max()))


def deviation(operation: Operation, result: Array, magnitudes: Array, terms: float) -> Array:
    """The standard deviation, in eps. `magnitudes` is the sum of the terms' absolute values."""
    ordered = min(terms, ANY_ORDER_TERMS)
    growth = _GROWING * math.sqrt(ordered)
    if terms > _FEW_VALUES and has_equal_terms(operation):
        growth = _REPEATING * ordered
    # The worst order, as when terms are sorted, fades out beyond the length that is promised.
    worst_order = growth * (ordered / terms) ** 2
    run, rms = (ordered, 1.0) if operation.is_tree else (terms, _RMS_OF_PRODUCTS)
    as_given = _WANDERING * math.sqrt(run)
    return compute.namespace(result).maximum(
        abs(result) * as_given, magnitudes * max(worst_order, as_given * rms / math.sqrt(terms))
    )


def drift(operation: Operation, result: Array, terms: float, eps: float, on_gpu: bool) -> Array:
    """A standard deviation for a running sum of exponentials that are too small for it, or tied.

    These all round one way, so this grows faster with the length than other rounding errors do.
    """
    if not (operation.is_tree and operation.operands and Lineage.EXP in operation.lineages[0]):
        return 0.0
    row = operation.operands[0]
    if row.shape[-1:] != (terms,):
        return 0.0
    in_a_lane = 0 if on_gpu else min(terms / _FEWEST_LANES, _LONGEST_LANE)
    run, sizes = max(min(terms, ANY_ORDER_TERMS), in_a_lane), abs(row)
    totals = sizes.sum(-1)
    too_small = sizes < totals[..., None] * (run / terms * eps / 2)
    share = (sizes * too_small).sum(-1) / totals * _VANISHING
    if in_a_lane:
        # Among k values, 1 in k equals its neighbour, and their errors cancel to 1 / sqrt(k).
        tied = (sizes[..., 1:] * (sizes[..., 1:] == sizes[..., :-1])).sum(-1) / totals
        share = share + tied**0.5 * (_REPEATING * in_a_lane * eps)
    return abs(result) * rows.finite(share).reshape(result.shape)


def opaque_deviation(operands: list[Array], result: Array) -> Array:
    """In eps: that of a sum over what may have gone in, and a rounding of a typical result."""
    sizes, shapes = abs(result), [tuple(operand.shape) for operand in operands]
    terms = max(map(math.prod, shapes), default=1) / compute.size(result)
    if sum(len(shape) > 1 for shape in shapes) > 1 and len({*shapes, tuple(result.shape)}) > 1:
        terms = max(terms, *(max(shape, default=1) for shape in shapes))
    return sizes * (_GROWING * math.sqrt(min(terms, ANY_ORDER_TERMS))) + 2 * rows.typical(sizes)


def is_plain(operation: Operation) -> bool:
    """Whether a kernel has no cause to round the operands, but takes them as they are."""
    return operation.kind in (Kind.SUM, Kind.MATMUL) and len(operation.operands) <= 2


def has_equal_terms(operation: Operation) -> bool:
    return all(map(_has_few_values, operation.operands))


def most_lost(terms: float, are_equal: bool) -> float:
    """In eps, by a running sum. From millions on, even unequal terms are lost all one way."""
    return terms / 4 if are_equal else min(terms / 4, 2 * math.sqrt(terms) + terms**2 / 2**24)


def _has_few_values(array: Array) -> bool:
    return np.unique(frameworks.to_host(compute.spaced(array, 4 * _FEW_VALUES))).size <= _FEW_VALUES
