"""Which draws of other values a call gets."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from itertools import cycle

from kernbench.arrays import compute
from kernbench.call.call import Call
from kernbench.tensors import variations as v
from kernbench.tensors.sources import ValueSource
from kernbench.tensors.variations import Stress, Variation

Group = list[Variation]
"""An input takes the first of these that suits it."""

_TOGETHER = [
    *([each] for each in (v.TIMES_30, v.TINY, v.PLUS, v.MINUS)),
    [v.FLAT, v.EXTREME],
    *([each] for each in (v.ZEROS, v.HIGHEST, v.ROUND, v.NAN, v.MINUS_INFINITE, v.INFINITE)),
]
_ALONE = [[v.HUGE], [v.TINY], [v.MINUS], [v.FLAT, v.EXTREME], [v.NAN]]
# How many inputs are varied alone, the largest first.
_MOST_ALONE, _MOST_ALONE_WHEN_LARGE, _LARGE = 4, 1, 1 << 17
# As in a model, only the first input has peaks, and no other is at its largest in those rows.
_LARGE_BANDS, _LARGE_BANDS_OF_OTHERS = (v.TIMES_30, v.HUGE), (v.TIMES_1000, v.TIMES_30)
_BANDS = (v.ZEROS, v.CONSTANT, v.TIED, v.TINY, v.MINUS, v.PLUS)
_SHORTEST_BAND = 16


class ValueDraws:
    """At most two whole inputs are shifted at once, and one in a backward pass.

    With more, a result is mostly an offset and its noise, in which no mistake shows.
    """

    def __init__(self, call: Call, kinds: Container[str]) -> None:
        self._arguments, self._kinds = call.arguments, kinds
        self._is_backward, draws = call.differentiation is not None, call.arguments.draws
        douts = call.differentiation.dout if call.differentiation else ()
        self._douts = {draws.source_of(slot.array): slot.dtype for slot in douts}
        self._sources = [source for source in draws.sources if source.array.nbytes]
        self._floats = [source for source in self._sources if self._takes(source, v.HUGE)]

    def single(self) -> Iterator[Stress]:
        """One kind at a time: for all inputs together, and then for one at a time."""
        for group in _TOGETHER:
            yield from self._together(group)
        yield from self._together([v.MINUS], [v.PLUS])
        is_large = sum(slot.size for slot in self._arguments.inputs) > _LARGE
        by_size = sorted(self._sources, key=lambda source: -source.array.nbytes)
        for group in _ALONE:
            suited = [s for s in by_size if any(self._takes(s, each) for each in group)]
            for source in suited[: _MOST_ALONE_WHEN_LARGE if is_large else _MOST_ALONE]:
                yield from self._draw([(source, group)])

    def combined(self, *, by_rows: bool) -> Iterator[Stress]:
        """Few draws that cover what many do. Whole arrays show what a sum over rows would hide."""
        if by_rows:
            yield from self._draw((source, self._by_rows(source)) for source in self._sources)
        else:
            yield from self._together([v.TIMES_30])
        others = [v.HIGHEST, v.TIMES_30]
        yield from self._together([v.MINUS, *others], [v.PLUS, *others])
        yield from self._together([v.TINY, v.ROUND])
        yield from self._together([v.ZEROS])
        first = self._floats[0].array if self._floats and by_rows else None
        if first is not None and not v.has_rows(first.shape, v.BANDS):
            # No band has had a whole row.
            yield from self._together([v.PLUS], [v.MINUS])
            if compute.size(first) < v.BANDS * _SHORTEST_BAND:
                for source in self._floats[:2]:
                    yield from self._draw([(source, [v.HUGE])])
                yield from self._together([v.TIMES_30])
                yield from self._together([v.TIED])

    def _takes(self, source: ValueSource, variation: Variation) -> bool:
        """A backward pass is linear in the output gradients, so extremes there show little."""
        is_extreme = variation in (v.PLUS, v.MINUS, v.HUGE)
        is_extreme |= variation is v.TINY and self._douts.get(source) == "float16"
        return source.takes(variation) and not (is_extreme and source in self._douts)

    def _by_rows(self, source: ValueSource) -> Group:
        is_first = source in self._floats[:1]
        if source.is_scalable or source in self._douts:
            return [v.HUGE] if is_first else []
        if source not in self._floats or compute.size(source.array) < v.BANDS:
            return [v.EXTREME, v.TIMES_30]
        turn = 2 * self._floats.index(source) % len(_BANDS) if self._is_backward else 0
        large = _LARGE_BANDS if is_first else _LARGE_BANDS_OF_OTHERS
        bands = [
            each if each.kind in self._kinds and source.takes(each) else None
            for each in (*_BANDS[turn:], *_BANDS[:turn], *large)
        ]
        return [v.in_bands(*bands)] if any(bands) else []

    def _together(self, *groups: Group) -> Iterator[Stress]:
        """The inputs that can be shifted take these groups in turn, and the others the first."""
        shifts, chosen = (v.MINUS, v.PLUS), dict.fromkeys(self._sources, groups[0])
        shifted = [s for s in self._sources if any(self._takes(s, each) for each in shifts)]
        chosen |= dict(zip(shifted, cycle(groups), strict=False))
        if groups[0][0] in shifts:
            chosen |= {source: [] for source in shifted[1 if self._is_backward else 2 :]}
        return self._draw(chosen.items())

    def _draw(self, groups: Iterable[tuple[ValueSource, Group]]) -> Iterator[Stress]:
        """One draw, or none if no input takes any variation of its group."""
        changes, names = [], dict[str, dict[str, None]]()
        for source, group in groups:
            wanted = (each for each in group if all(kind in self._kinds for kind in each.kinds))
            if variation := next((each for each in wanted if self._takes(source, each)), None):
                changes.append((source, variation))
                names.setdefault(variation.words, {})[self._name(source)] = None
        if changes:
            words = " and ".join(f"{', '.join(own)} {done}" for done, own in names.items())
            [kind, *others] = {variation.kind for _, variation in changes}
            yield Stress("mixed" if others else kind, words, tuple(changes))

    def _name(self, source: ValueSource) -> str:
        draws = self._arguments.draws
        for slot in (s for s in self._arguments.inputs if draws.source_of(s.array) is source):
            return slot.label
        for child in (each for each in draws.sources if source in each.parents):
            return f"the source of {self._name(child)}"
        return "an input"
