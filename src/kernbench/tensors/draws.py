"""Putting each draw into the factory's arrays that a call's arguments are, or are views of."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from kernbench.arrays import compute, frameworks
from kernbench.devices import registry
from kernbench.errors import DOMAIN_ERRORS, UsageError, first_line
from kernbench.tensors import derivation, tracking, variations
from kernbench.tensors.derivation import Derivation, Derived
from kernbench.tensors.recipes import Recipe
from kernbench.tensors.tracking import TrackedArray
from kernbench.tensors.variations import Draw, Stress

# Checks alternate between the first two draws, so copies of those save the most work.
_KEPT_DRAWS = 2
# A copy may take this share of the free memory; a larger array is drawn again when wanted.
_SHARE_OF_MEMORY = 1 / 8
_ALWAYS_KEPT = 32 << 20


class DerivationRefused(Exception):
    """A function given to `tensors.derive` does not take the values of a stress draw."""


class Redrawable:
    """A whole array from the factory that can be drawn again."""

    def __init__(self, home: TrackedArray, array: Any) -> None:
        assert home.recipe is not None
        self.home, self.recipe = home, home.recipe
        self.array = array
        """What holds the present draw. An immutable array is replaced."""
        self.kept: dict[int, Any] = {}
        self.varied: dict[Stress, Any] = {}
        """A derived array's values on the latest stress draw."""

    def keep(self, draw: int) -> None:
        # A derivation may use a generator of its own, so that it cannot be repeated.
        needed = isinstance(self.recipe, Derived) or self.home.layout is None
        if draw not in self.kept and (needed or (draw < _KEPT_DRAWS and fits(self.array))):
            self.kept[draw] = frameworks.clone(self.array)

    def put(self, values: Any) -> None:
        if self.home.layout is not None:
            frameworks.copy_into(self.array, values)
        else:
            framework = frameworks.owner(self.array)
            self.array = frameworks.convert(values, framework, framework.location(self.array))


class Draws:
    def __init__(self, arrays: Iterable[Any], fixed: Iterable[Any]) -> None:
        """The memory under the `fixed` arrays keeps its values, and so does what it came from."""
        self.sources: dict[TrackedArray, Redrawable] = {}
        """Each comes after those that it is derived from."""
        self._fixed: set[TrackedArray | Derivation] = set()
        arrays = list(arrays)
        for array in (*fixed, *filter(_was_changed, arrays)):
            self._fix(array)
        for array in arrays:
            self._add(array)

    def source_of(self, array: Any) -> Redrawable | None:
        home = tracking.holding(array)
        return self.sources.get(home) if home else None

    def current(self, array: Any) -> Any:
        """What stands for `array` on the present draw: itself, unless it is immutable."""
        source = None if frameworks.layout_of(array) else self.source_of(array)
        return source.array if source else array

    def remember(self) -> None:
        for source in self.sources.values():
            source.keep(0)

    def load(self, draw: Draw) -> None:
        if isinstance(draw, Stress):
            self.load(0)
            self._vary(draw)
            return
        results: dict[Derivation, list[Any]] = {}
        for source in self.sources.values():
            recipe = source.recipe
            if draw in source.kept:
                source.put(source.kept[draw])
            elif isinstance(recipe, Derived):
                source.put(self._derive(source, recipe, draw, results))
            elif source.home.layout is None:
                source.put(recipe.values(draw))
            else:
                recipe.fill(source.array, draw)
            source.keep(draw)

    def _vary(self, stress: Stress) -> None:
        results: dict[Derivation, list[Any]] = {}
        changed: set[TrackedArray | None] = set(stress.targets)
        for home, source in self.sources.items():
            if isinstance(source.recipe, Derived):
                if changed.intersection(map(tracking.holding, source.recipe.derivation.parents)):
                    if stress not in source.varied:
                        try:
                            derived = self._derive(source, source.recipe, 0, results)
                        except DOMAIN_ERRORS as error:
                            raise DerivationRefused(
                                f"tensors.derive raised: {first_line(error)}"
                            ) from None
                        source.varied = {stress: frameworks.clone(derived)}
                    source.put(source.varied[stress])
                    changed.add(home)
            elif stress.variation and home in stress.targets:
                array = source.array if home.layout else frameworks.to_host(source.array).copy()
                variations.apply(stress.variation, array, source.recipe)
                if home.layout is None:
                    source.put(array)

    def _derive(
        self, source: Redrawable, recipe: Derived, draw: int, results: dict[Derivation, list[Any]]
    ) -> Any:
        made = recipe.derivation
        if made not in results:
            source.home.device.synchronize()
            results[made] = frameworks.arrays_in(made.run(draw, self.current))
        found = results[made][recipe.index : recipe.index + 1]
        found = [derivation.permuted(a, recipe.axes) for a in found if a.ndim == len(recipe.axes)]
        if not found or tuple(found[0].shape) != tuple(source.array.shape):
            raise UsageError(
                "the function given to tensors.derive returned other shapes on another draw; "
                "make them the same every time, or call it yourself and pass what it returns"
            )
        return found[0]

    def _fix(self, array: Any) -> None:
        home = tracking.holding(array)
        if home and home not in self._fixed:
            self._fixed.add(home)
            if isinstance(home.recipe, Derived):
                self._fixed.add(home.recipe.derivation)
                for parent in home.recipe.derivation.parents:
                    self._fix(parent)

    def _add(self, array: Any) -> None:
        home = tracking.holding(array)
        if home is None or home.recipe is None or home in self.sources or home in self._fixed:
            return
        if not isinstance(home.recipe, Recipe):
            if home.recipe.derivation in self._fixed:
                return
            for parent in home.recipe.derivation.parents:
                if not _was_changed(parent):
                    self._add(parent)
        self.sources[home] = Redrawable(home, _whole(home, array))


def fits(array: Any) -> bool:
    """Whether there is room to keep a copy."""
    if array.nbytes <= _ALWAYS_KEPT:
        return True
    device = registry.shared().at(frameworks.owner(array).location(array))
    return bool(array.nbytes <= _SHARE_OF_MEMORY * (device.free_bytes() or 0))


def _whole(home: TrackedArray, array: Any) -> Any:
    return buffer.array if (buffer := home.buffer()) else array


def _was_changed(array: Any) -> bool:
    """An array that the test changed after drawing it may have properties that the kernel needs."""
    home = tracking.holding(array)
    if home is None or home.recipe is None or home.layout is None:
        return False
    return home.fingerprint != compute.fingerprint(_whole(home, array))
