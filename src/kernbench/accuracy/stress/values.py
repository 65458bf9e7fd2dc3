"""Which draws of other values a call gets."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from kernbench.tensors import tracking, variations
from kernbench.tensors.arguments import Arguments
from kernbench.tensors.recipes import Recipe
from kernbench.tensors.tracking import TrackedArray
from kernbench.tensors.variations import Stress, Variation

_TOGETHER = (
    *(variations.TIMES_30, variations.TIMES_1000, variations.TINY),
    *(variations.PLUS, variations.MINUS, variations.FLAT, variations.ZEROS, variations.HIGHEST),
    *(variations.NAN, variations.MINUS_INFINITE, variations.INFINITE),
)
_ALONE = (variations.TIMES_1000, variations.TINY, variations.MINUS, variations.FLAT, variations.NAN)
# How many inputs are varied alone, the largest first. A plain check of a large call costs two
# draws and little else, and stress is to cost no more than ten such checks.
_MOST_ALONE, _MOST_ALONE_WHEN_LARGE, _LARGE = 4, 1, 1 << 17


def draws(arguments: Arguments) -> Iterator[Stress]:
    """All inputs together, and then one at a time. A derived array follows its parents."""
    sources = arguments.draws.sources.items()
    recipes = {h: s.recipe for h, s in sources if isinstance(s.recipe, Recipe) and s.array.nbytes}
    for variation in _TOGETHER:
        if homes := [home for home, recipe in recipes.items() if variation.suits(recipe)]:
            yield _stress(variation, homes, arguments)
    is_large = sum(slot.size for slot in arguments.inputs) > _LARGE
    by_size = sorted(recipes, key=lambda home: -arguments.draws.sources[home].array.nbytes)
    for variation in _ALONE:
        homes = [home for home in by_size if variation.suits(recipes[home])]
        most = _MOST_ALONE_WHEN_LARGE if is_large else _MOST_ALONE
        for home in islice(homes, most if len(homes) > 1 else 0):
            yield _stress(variation, [home], arguments)


def _stress(variation: Variation, homes: list[TrackedArray], arguments: Arguments) -> Stress:
    names = ", ".join(dict.fromkeys(_name(home, arguments) for home in homes))
    return Stress(variation.kind, f"{names} {variation.words}", variation, frozenset(homes))


def _name(home: TrackedArray, arguments: Arguments) -> str:
    for slot in arguments.inputs:
        if slot.home is home:
            return slot.label
    for child, source in arguments.draws.sources.items():
        parents = () if isinstance(source.recipe, Recipe) else source.recipe.derivation.parents
        if home in map(tracking.holding, parents):
            return f"the source of {_name(child, arguments)}"
    return "an input"
