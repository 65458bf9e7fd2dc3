"""Which draws of other values a call gets."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from itertools import cycle, islice

from kernbench.arrays import compute
from kernbench.tensors import variations
from kernbench.tensors.arguments import Arguments
from kernbench.tensors.slots import Slot
from kernbench.tensors.sources import ValueSource
from kernbench.tensors.variations import (
    BANDS,
    CONSTANT,
    EXTREME,
    FLAT,
    HIGHEST,
    HUGE,
    INFINITE,
    MINUS,
    MINUS_INFINITE,
    NAN,
    PLUS,
    ROUND,
    TIED,
    TIMES_30,
    TIMES_1000,
    TINY,
    ZEROS,
    Stress,
    Variation,
)

# Each input takes the first variation of a group that suits it.
_TOGETHER = [
    *([each] for each in (TIMES_30, TINY, PLUS, MINUS)),
    [FLAT, EXTREME],
    *([each] for each in (ZEROS, HIGHEST, ROUND, NAN, MINUS_INFINITE, INFINITE)),
]
_ALONE = [[HUGE], [TINY], [MINUS], [FLAT, EXTREME], [NAN]]
# How many inputs are varied alone, the largest first.
_MOST_ALONE, _MOST_ALONE_WHEN_LARGE, _LARGE = 4, 1, 1 << 17
_BANDS = (ZEROS, CONSTANT, TIED, TINY, MINUS, PLUS)
_SHORTEST_BAND = 16


def spare_gradients(arguments: Arguments, douts: Iterable[Slot]) -> None:
    """A backward pass is linear in these, so extremes there would only cancel or overflow."""
    for slot in douts:
        if source := arguments.draws.source_of(slot.array):
            source.shuns = (PLUS, MINUS, HUGE, TIMES_1000, *[TINY] * (slot.dtype == "float16"))


def single(arguments: Arguments, kinds: Container[str]) -> Iterator[Stress]:
    """One kind at a time: for all inputs together, and then for one at a time."""
    sources = _sources(arguments)
    for group in _TOGETHER:
        yield from _draw(arguments, kinds, ((source, group) for source in sources))
    yield from _opposite(arguments, kinds, [MINUS], [PLUS])
    is_large = sum(slot.size for slot in arguments.inputs) > _LARGE
    for group in _ALONE:
        suited = [source for source in sources if any(map(source.takes, group))]
        suited.sort(key=lambda source: -source.array.nbytes)
        most = _MOST_ALONE_WHEN_LARGE if is_large else _MOST_ALONE
        for source in islice(suited, most):
            yield from _draw(arguments, kinds, [(source, group)])


def combined(arguments: Arguments, kinds: Container[str], *, by_rows: bool) -> Iterator[Stress]:
    """Few draws that cover what many do. Whole arrays show what a sum over rows would hide."""
    sources = _sources(arguments)
    first = next((source for source in sources if source.takes(HUGE)), None)
    mixed = ((s, _by_rows(s, kinds, s is first) if by_rows else [TIMES_30]) for s in sources)
    yield from _draw(arguments, kinds, mixed)
    yield from _opposite(arguments, kinds, [MINUS, HIGHEST, TIMES_30], [PLUS, HIGHEST, TIMES_30])
    yield from _draw(arguments, kinds, ((source, [TINY, ROUND]) for source in sources))
    yield from _draw(arguments, kinds, ((source, [ZEROS]) for source in sources))
    if by_rows and first and not variations.has_rows(first.array.shape, BANDS):
        # No band has had a whole row.
        yield from _opposite(arguments, kinds, [PLUS], [MINUS])
        if compute.size(first.array) < BANDS * _SHORTEST_BAND:
            for source in islice((each for each in sources if each.takes(HUGE)), 2):
                yield from _draw(arguments, kinds, [(source, [HUGE])])
            for group in ([TIMES_30], [TIED]):
                yield from _draw(arguments, kinds, ((source, group) for source in sources))


def _sources(arguments: Arguments) -> list[ValueSource]:
    return [source for source in arguments.draws.sources if source.array.nbytes]


def _by_rows(source: ValueSource, kinds: Container[str], is_first: bool) -> list[Variation]:
    """Only the first input has peaks, as in a model the activations do and the weights do not."""
    if source.is_scalable or source.shuns:
        return [HUGE] if is_first else []
    if not source.takes(HUGE) or compute.size(source.array) < BANDS:
        return [EXTREME, TIMES_30]
    # No two inputs are largest in the same rows, where their product would be beyond any dtype.
    every = (*_BANDS, *((TIMES_30, HUGE) if is_first else (TIMES_1000, TIMES_30)))
    bands = [each if each.kind in kinds and source.takes(each) else None for each in every]
    return [variations.in_bands(*bands)] if any(bands) else []


def _opposite(
    arguments: Arguments,
    kinds: Container[str],
    *groups: list[Variation],
) -> Iterator[Stress]:
    """The inputs that can be moved take turns to go up and down."""
    sources, turns = _sources(arguments), cycle(groups)
    chosen = [(s, next(turns) if s.takes(MINUS) or s.takes(PLUS) else groups[0]) for s in sources]
    return _draw(arguments, kinds, chosen)


def _draw(
    arguments: Arguments,
    kinds: Container[str],
    groups: Iterable[tuple[ValueSource, list[Variation]]],
) -> Iterator[Stress]:
    """One draw, or none if no input takes any variation of its group."""
    changes, names = [], dict[str, dict[str, None]]()
    for source, group in groups:
        suited = (v for v in group if source.takes(v) and all(k in kinds for k in v.kinds))
        if variation := next(suited, None):
            changes.append((source, variation))
            names.setdefault(variation.words, {})[_name(source, arguments)] = None
    if changes:
        words = " and ".join(f"{', '.join(own)} {done}" for done, own in names.items())
        [kind, *others] = {variation.kind for _, variation in changes}
        yield Stress("mixed" if others else kind, words, tuple(changes))


def _name(source: ValueSource, arguments: Arguments) -> str:
    for slot in arguments.inputs:
        if arguments.draws.source_of(slot.array) is source:
            return slot.label
    for child in (each for each in arguments.draws.sources if source in each.parents):
        return f"the source of {_name(child, arguments)}"
    return "an input"
