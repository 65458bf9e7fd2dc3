"""The values of a stress draw, made from those of the caller's own draw."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kernbench.arrays import compute, dtypes, frameworks
from kernbench.arrays.compute import Array
from kernbench.tensors.recipes import Recipe
from kernbench.tensors.tracking import TrackedArray

# exp overflows float32 from 89 on, and a variance in one pass has lost 15 bits by here.
_OFFSET = 200


@dataclass(frozen=True)
class RowSpan:
    """Some rows of an array, widened. An array of one row is seen as a column."""

    values: Array
    rows: Array
    """The number of each of these rows, as a column."""
    row_count: int
    recipe: Recipe

    def where(self, condition: Array, value: Array | float, others: Array = None) -> Array:
        xp, others = compute.namespace(self.values), self.values if others is None else others
        return xp.where(condition, xp.zeros_like(others) + value, others)

    @property
    def columns(self) -> Array:
        return compute.beside(np.arange(self.values.shape[1]), self.values)


@dataclass(frozen=True)
class Variation:
    kind: str
    words: str
    """What is done to an array, to follow its name."""
    change: Callable[[RowSpan], Array]
    suits: Callable[[Recipe], bool]


@dataclass(frozen=True)
class Stress:
    """A further draw. Without a variation it has the caller's own values."""

    kind: str
    words: str
    variation: Variation | None = None
    targets: frozenset[TrackedArray] = frozenset()

    def __str__(self) -> str:
        return f"{self.kind}: {self.words}"


Draw = int | Stress
"""0 is the caller's own values, and other numbers are fresh ones of the same distributions."""


def apply(variation: Variation, array: Array, recipe: Recipe) -> None:
    """To a row-major array, in place."""
    width = array.shape[-1] if array.ndim and compute.size(array) > array.shape[-1] else 1
    grid = array.reshape(-1, width)
    for span in compute.spans(grid):
        values = compute.widened(grid[span])
        rows = compute.beside(np.arange(span.start, span.stop)[:, None], values)
        changed = _within(variation.change(RowSpan(values, rows, len(grid), recipe)), recipe)
        if compute.namespace(changed).__name__ != "torch":
            changed = frameworks.to_host(changed).astype(recipe.dtype)
        frameworks.copy_into(grid[span], changed)


def _within(values: Array, recipe: Recipe) -> Array:
    if recipe.dtype.kind == "c" or recipe.distribution.is_whole:
        return values
    library = sys.modules["ml_dtypes"] if dtypes.is_extension(recipe.dtype) else np
    most = float(library.finfo(recipe.dtype).max)
    low, high = recipe.distribution.bounds or (-most, most)
    xp = compute.namespace(values)
    return xp.where(xp.isfinite(values), values.clip(low, high), values)


def _flat(part: RowSpan) -> Array:
    """By quarters of the rows: zeros, a constant, many ties, and as drawn."""
    quarter, values, bounds = part.rows * 4 // part.row_count, part.values, _ends(part)
    if part.recipe.distribution.is_whole:
        return part.where(quarter == 0, bounds[0], part.where(quarter == 1, bounds[1]))
    step = 2.0 ** round(math.log2(float(abs(values - values.mean()).mean()) or 1))
    tied = part.where(quarter == 2, (values.real / step).round() * step)
    constant = values[:, :1] if values.shape[1] > 1 else values[:1]
    return part.where(quarter == 0, 0, part.where(quarter == 1, constant, tied))


def _zeros(part: RowSpan) -> Array:
    return part.where(part.rows >= 0, _ends(part)[0] if part.recipe.distribution.is_whole else 0)


def _highest(part: RowSpan) -> Array:
    return part.where(part.rows >= 0, _ends(part)[1])


def _ends(part: RowSpan) -> Array:
    """As an array, since the ends of a wide integer type are beyond Python's floats."""
    ends = np.array(part.recipe.distribution.bounds or (0, 0), frameworks.dtype_of(part.values))
    return compute.beside(ends, part.values)


def _planted(part: RowSpan, value: float) -> Array:
    """Inside, and where there are other rows to judge, in the very last place too."""
    rows, columns, width = part.rows, part.columns, part.values.shape[1]
    inside = (rows == part.row_count // 2) & (columns == width // 3)
    last = (rows == part.row_count - 1) & (columns == width - 1) & (part.row_count > 2)
    return part.where(inside | (last & (width > 1)), value)


def _infinite(part: RowSpan) -> Array:
    """A row of -inf is one that a mask has hidden wholly."""
    hidden = (part.rows == 0) & (part.row_count > 3) & (part.values.shape[1] > 1)
    return part.where(hidden, -math.inf, _planted(part, math.inf))


def _minus_infinite(part: RowSpan) -> Array:
    """A row that starts with many is what a running maximum gets wrong."""
    start = (part.rows == 0) & (part.columns < part.values.shape[1] // 2)
    return part.where(start, -math.inf, _planted(part, -math.inf))


def _is_real_valued(recipe: Recipe) -> bool:
    return not recipe.distribution.is_whole


def _reaches(value: float) -> Callable[[Recipe], bool]:
    def suits(recipe: Recipe) -> bool:
        low, high = recipe.distribution.bounds or (value, value)
        return _is_real_valued(recipe) and low <= value <= high

    return suits


def _may_repeat(recipe: Recipe) -> bool:
    return not recipe.distribution.is_distinct


def _is_unbounded(recipe: Recipe) -> bool:
    return recipe.distribution.bounds is None and recipe.dtype.kind != "c"


def _has_infinity(recipe: Recipe) -> bool:
    return _is_unbounded(recipe) and not dtypes.is_float8(recipe.dtype)


TIMES_30 = Variation("large", "times 30", lambda p: p.values * 30, _is_real_valued)
TIMES_1000 = Variation("large", "times 1000", lambda p: p.values * 1000, _is_real_valued)
TINY = Variation("tiny", "times 0.001", lambda p: p.values / 1000, _reaches(0))
PLUS = Variation("offset", f"plus {_OFFSET}", lambda p: p.values + _OFFSET, _reaches(_OFFSET))
MINUS = Variation("offset", f"minus {_OFFSET}", lambda p: p.values - _OFFSET, _reaches(-_OFFSET))
FLAT = Variation(
    "flat", "with rows that are lowest or zero, constant, and tied", _flat, _may_repeat
)
ZEROS = Variation("flat", "all zero or lowest", _zeros, _may_repeat)
HIGHEST = Variation(
    "flat", "all highest", _highest, lambda r: r.distribution.is_whole and _may_repeat(r)
)
NAN = Variation("nonfinite", "with a planted NaN", lambda p: _planted(p, math.nan), _is_unbounded)
INFINITE = Variation("nonfinite", "with a planted inf and a row of -inf", _infinite, _has_infinity)
MINUS_INFINITE = Variation("nonfinite", "with planted -inf", _minus_infinite, _has_infinity)
