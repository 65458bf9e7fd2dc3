"""The whole arrays into which a call's draws are put."""

from __future__ import annotations

from typing import Any

from kernbench.arrays import compute, frameworks
from kernbench.devices import registry
from kernbench.errors import UsageError
from kernbench.tensors import variations
from kernbench.tensors.derivation import Derived
from kernbench.tensors.recipes import Recipe
from kernbench.tensors.tracking import TrackedArray
from kernbench.tensors.variations import Stress, Variation

# Checks alternate between the first two draws, so copies of those save the most work.
_KEPT_DRAWS = 2
# A copy may take this share of the free memory; a larger array is drawn again when wanted.
_SHARE_OF_MEMORY = 1 / 8
_ALWAYS_KEPT = 32 << 20


class ValueSource:
    """An array of the test's own. Other draws are its values times a power of two."""

    def __init__(self, array: Any) -> None:
        self.array = _without_repeats(array)
        """What holds the present draw. An immutable array is replaced."""
        self.is_scalable = True
        self.parents: list[ValueSource] = []
        """Those that it is derived from."""
        self.kept: dict[int, Any] = {}
        self._is_mutable = frameworks.layout_of(array) is not None

    def keep(self, draw: int) -> None:
        if not self.kept:
            self.kept[draw] = frameworks.clone(self.array)

    def fill(self, draw: int) -> None:
        """Fill the array with a draw that has not been kept."""
        self._scale(0.5 if draw % 2 else 0.25)

    def put(self, values: Any) -> None:
        if self._is_mutable:
            frameworks.copy_into(self.array, values)
        else:
            framework = frameworks.owner(self.array)
            self.array = frameworks.convert(values, framework, framework.location(self.array))

    def takes(self, variation: Variation) -> bool:
        return self.is_scalable and variation.factor is not None

    def vary(self, variation: Variation) -> None:
        self._scale(variations.factor_for(variation, compute.computable(self.kept[0])))

    def _scale(self, factor: float) -> None:
        array, given = self._writable(), compute.computable(self.kept[0])
        target, given = (each if each.ndim else each[None] for each in (array, given))
        for span in compute.spans(given):
            variations.store(target[span], compute.widened(given[span]) * factor)
        if not self._is_mutable:
            self.put(array)

    def _writable(self) -> Any:
        return self.array if self._is_mutable else frameworks.to_host(self.array).copy()


class Redrawable(ValueSource):
    """An array from the factory, which can be drawn or derived again."""

    def __init__(self, home: TrackedArray, array: Any) -> None:
        super().__init__(array)
        assert home.recipe is not None
        self.home, self.recipe, self.is_scalable = home, home.recipe, False
        self.varied: dict[Stress, Any] = {}
        """A derived array's values on the latest stress draw."""

    def keep(self, draw: int) -> None:
        # A derivation may use a generator of its own, so that it cannot be repeated.
        needed = isinstance(self.recipe, Derived) or not self._is_mutable
        needed |= draw == 0 and not self.home.is_as_drawn
        if draw not in self.kept and (needed or (draw < _KEPT_DRAWS and fits(self.array))):
            self.kept[draw] = frameworks.clone(self.array)

    def fill(self, draw: int) -> None:
        assert isinstance(self.recipe, Recipe)
        if self._is_mutable:
            self.recipe.fill(self.array, draw)
        else:
            self.put(self.recipe.values(draw))

    def takes(self, variation: Variation) -> bool:
        if isinstance(self.recipe, Recipe):
            return variation.suits(self.recipe)
        return super().takes(variation)

    def vary(self, variation: Variation) -> None:
        if not isinstance(self.recipe, Recipe):
            super().vary(variation)
            return
        variations.apply(variation, array := self._writable(), self.recipe)
        if not self._is_mutable:
            self.put(array)


def fits(array: Any) -> bool:
    """Whether there is room to keep a copy."""
    if array.nbytes <= _ALWAYS_KEPT:
        return True
    try:
        device = registry.shared().at(frameworks.owner(array).location(array))
    except UsageError:
        return False  # It is on a device that a plugin has added, whose room is not known here.
    return bool(array.nbytes <= _SHARE_OF_MEMORY * (device.free_bytes() or 0))


def _without_repeats(array: Any) -> Any:
    """The array with each broadcast axis cut to one element, so that it can be written."""
    layout = frameworks.layout_of(array)
    if layout is None or 0 in layout.shape or 0 not in layout.strides:
        return array
    return array[tuple(slice(None if stride else 1) for stride in layout.strides)]
