"""The values of a stress draw, made from those of the caller's own draw."""

from __future__ import annotations

import math
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

from kernbench.arrays import compute, dtypes, frameworks
from kernbench.arrays.compute import Array
from kernbench.tensors.recipes import Recipe

# exp overflows float32 from 89 on, and a variance in one pass has lost 15 bits by here.
_OFFSET = 200
# A few activations of real language models are this large.
_PEAK = 24_000
# A prime, so that it matches no shape.
_PERIOD = 509
BANDS = 8
"""A mixed draw has a different kind of value in each of so many equal bands of rows."""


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

    @property
    def places(self) -> Array:
        return self.rows * self.values.shape[1] + self.columns


@dataclass(frozen=True)
class Variation:
    kind: str
    words: str
    """What is done to an array, to follow its name."""
    change: Callable[[RowSpan], Array]
    suits: Callable[[Recipe], bool]
    factor: Callable[[float], float] | None = None
    """For an array of the test's own, given its largest magnitude. None leaves those alone."""
    bands: tuple[Variation | None, ...] = ()
    """In place of `change`: what is done to each of as many equal bands of rows."""

    @property
    def kinds(self) -> set[str]:
        return {band.kind for band in self.bands if band} or {self.kind}


@dataclass(frozen=True)
class Stress:
    """A further draw. Without `changes` it has the caller's own values."""

    kind: str
    words: str
    changes: tuple[tuple[Any, Variation], ...] = ()
    """Each varied source of values, with what is done to it."""
    reached: frozenset[str] = frozenset()
    """The labels of the arguments whose shapes it changes."""

    @property
    def variation(self) -> Variation | None:
        """That of the first source."""
        return self.changes[0][1] if self.changes else None

    @property
    def kinds(self) -> set[str]:
        return {kind for _, variation in self.changes for kind in variation.kinds} or {self.kind}

    def __str__(self) -> str:
        return f"{self.kind}: {self.words}"


Draw = int | Stress
"""0 is the caller's own values, and other numbers are fresh ones of the same distributions."""


@cache
def in_bands(*bands: Variation | None) -> Variation:
    """Several variations at once, each in some of an array's rows. None leaves a band as it is."""
    words = "with rows of different kinds"
    return Variation("mixed", words, lambda p: p.values, lambda _: True, bands=bands)


def has_rows(shape: tuple[int, ...], count: int) -> bool:
    return math.prod(shape[:-1]) >= count


def apply(variation: Variation, array: Array, recipe: Recipe) -> None:
    """Vary a row-major array in place. One with too few rows is seen as a column."""
    bands = variation.bands or (variation,)
    width = array.shape[-1] if has_rows(array.shape, max(2, len(bands))) else 1
    grid = array.reshape(-1, width)
    for at, band in ((at, band) for at, band in enumerate(bands) if band):
        part = grid[len(grid) * at // len(bands) : len(grid) * (at + 1) // len(bands)]
        for span in compute.spans(part):
            values = compute.widened(compute.computable(part[span]))
            rows = compute.beside(np.arange(span.start, span.stop)[:, None], values)
            changed = band.change(RowSpan(values, rows, len(part), recipe))
            store(part[span], _within(changed, recipe))


def factor_for(variation: Variation, values: Array) -> float:
    """A power of two, which rounds nothing. It takes no finite value beyond the dtype's range."""
    assert variation.factor is not None
    flat, xp = values.reshape(-1), compute.namespace(values)
    pieces = (abs(compute.widened(flat[span])) for span in compute.spans(flat))
    peak = max(float(xp.nan_to_num(each, nan=0.0, posinf=0.0).max()) for each in pieces) or 1
    room = max(1, _largest(frameworks.dtype_of(values)) / peak)
    return float(2.0 ** math.floor(math.log2(min(variation.factor(peak), room))))


def store(array: Array, values: Array) -> None:
    """Round wide values into an array."""
    if compute.namespace(values).__name__ != "torch":
        dtype = frameworks.dtype_of(array)
        values = frameworks.to_host(values) if dtypes.is_extension(dtype) else values
        values = compute.whole(values).astype(dtype)
    frameworks.copy_into(array, values)


def _largest(dtype: dtypes.DType) -> float:
    library = sys.modules["ml_dtypes"] if dtypes.is_extension(dtype) else np
    return float(library.finfo(dtype).max)


def _within(values: Array, recipe: Recipe) -> Array:
    if recipe.dtype.kind == "c" or recipe.distribution.is_whole:
        return values
    most = _largest(recipe.dtype)
    low, high = recipe.distribution.bounds or (-most, most)
    xp = compute.namespace(values)
    return xp.where(xp.isfinite(values), values.clip(low, high), values)


def _huge(part: RowSpan) -> Array:
    """The highest peak is in the very last place, which a loop most often leaves out."""
    places, peaks = part.places, compute.namespace(part.values).sign(part.values.real) * _PEAK / 2
    spiked = part.where(places % _PERIOD == 0, peaks, part.values * 1000)
    last = part.row_count * part.values.shape[1] - 1
    return part.where(places == last, _PEAK, part.where(places == 0, -_PEAK, spiked))


def _constant(part: RowSpan) -> Array:
    values = part.values
    return part.where(part.rows >= 0, values[:, :1] if values.shape[1] > 1 else values[:1])


def _tied(part: RowSpan) -> Array:
    values = part.values
    # For a spread of one these are halves, at which ways of rounding differ.
    step = 2.0 ** round(math.log2(float(abs(values - values.mean()).mean()) or 1) - 1)
    return part.where(part.rows >= 0, (values.real / step).round() * step)


def _round_numbers(part: RowSpan) -> Array:
    table = _near_multiples(*map(int, part.recipe.distribution.bounds or (0, 0)))
    found = np.array(table, frameworks.dtype_of(part.values))
    return compute.beside(found, part.values)[part.places % _PERIOD]


@lru_cache(32)
def _near_multiples(low: int, high: int) -> list[int]:
    """Multiples of ever smaller powers of two, where blocks end, each with its two neighbours."""
    top, rng, found = max(1, (high - low).bit_length() - 2), random.Random(0), []
    for turn in range(_PERIOD):
        step = 1 << (top - turn // 3 % top)
        near = rng.randint(low, high) // step * step
        near += step * (near <= low)
        found.append(min(high, max(low, near + (0, 1, -1)[turn % 3])))
    return found


def _zeros(part: RowSpan) -> Array:
    return part.where(part.rows >= 0, _ends(part)[0] if part.recipe.distribution.is_whole else 0)


def _highest(part: RowSpan) -> Array:
    return part.where(part.rows >= 0, _ends(part)[1])


def _ends(part: RowSpan) -> Array:
    """The draw's bounds, as an array: a wide integer type's are beyond Python's floats."""
    ends = np.array(part.recipe.distribution.bounds or (0, 0), frameworks.dtype_of(part.values))
    return compute.beside(ends, part.values)


def _planted(part: RowSpan, value: float) -> Array:
    """Plant a value inside, and in the very last place too if that leaves rows to judge."""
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


def _has_whole_numbers(recipe: Recipe) -> bool:
    return recipe.distribution.is_whole and _may_repeat(recipe)


def _has_range(recipe: Recipe) -> bool:
    return _has_whole_numbers(recipe) and recipe.dtype.kind != "b"


def _is_unbounded(recipe: Recipe) -> bool:
    return recipe.distribution.bounds is None and recipe.dtype.kind != "c"


def _has_infinity(recipe: Recipe) -> bool:
    return _is_unbounded(recipe) and not dtypes.is_float8(recipe.dtype)


TIMES_30 = Variation("large", "times 30", lambda p: p.values * 30, _is_real_valued, lambda _: 32)
TIMES_1000 = Variation("large", "times 1000", lambda p: p.values * 1000, _is_real_valued)
HUGE = Variation(
    "large",
    f"with peaks of {_PEAK:,}",
    _huge,
    _is_real_valued,
    lambda peak: max(1, 2 * _PEAK / peak),
)
TINY = Variation("tiny", "times 0.001", lambda p: p.values / 1000, _reaches(0), lambda _: 1e-3)
PLUS = Variation("offset", f"plus {_OFFSET}", lambda p: p.values + _OFFSET, _reaches(_OFFSET))
MINUS = Variation("offset", f"minus {_OFFSET}", lambda p: p.values - _OFFSET, _reaches(-_OFFSET))
ZEROS = Variation("flat", "all zero or lowest", _zeros, _may_repeat)
HIGHEST = Variation("flat", "all highest", _highest, _has_whole_numbers)
CONSTANT = Variation("flat", "with constant rows", _constant, _is_real_valued)
TIED = Variation("flat", "with many ties", _tied, _is_real_valued)
ROUND = Variation("flat", "at and beside multiples of powers of two", _round_numbers, _has_range)
FLAT = replace(
    in_bands(ZEROS, CONSTANT, TIED, None),
    kind="flat",
    words="with rows that are zero, constant, and tied",
    suits=_is_real_valued,
)
EXTREME = replace(
    in_bands(ZEROS, HIGHEST, None, None),
    kind="flat",
    words="with rows that are lowest, and highest",
    suits=_has_whole_numbers,
)
NAN = Variation("nonfinite", "with a planted NaN", lambda p: _planted(p, math.nan), _is_unbounded)
INFINITE = Variation("nonfinite", "with a planted inf and a row of -inf", _infinite, _has_infinity)
MINUS_INFINITE = Variation("nonfinite", "with planted -inf", _minus_infinite, _has_infinity)
_BY_WORDS = {each.words: each for each in list(vars().values()) if isinstance(each, Variation)}


def names(stress: Stress) -> list[Any]:
    """Plain values that say what kind of draw it is, for `from_names`."""
    changes = (variation for _, variation in stress.changes)
    known = (v.words if v.words in _BY_WORDS else [b and b.words for b in v.bands] for v in changes)
    return [stress.kind, list(known)]


def from_names(kind: str, changes: list[Any]) -> Stress:
    """A draw that is judged as the one that `names` described. It cannot be loaded."""
    found = (
        _BY_WORDS[each] if isinstance(each, str) else in_bands(*(b and _BY_WORDS[b] for b in each))
        for each in changes
    )
    return Stress(kind, "as it was saved", tuple((None, variation) for variation in found))
