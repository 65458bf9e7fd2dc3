"""From a kernel's entry in the suite file to its cases."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from kernbench.suite.case import Case

DEVICE_AXIS = "device"
Axes = dict[str, Sequence[Any]]


@dataclass(frozen=True)
class Joined(Sequence[Any]):
    """Ranges and values one after another, which are written out only when cases are made."""

    parts: list[Sequence[Any]]

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain(*self.parts)

    def __getitem__(self, index: Any) -> Any:
        return next(itertools.islice(self, index, None))


@dataclass(frozen=True)
class KernelSuite:
    axes: Axes
    extra: list[Axes] = field(default_factory=list)
    levels: dict[str, Axes] = field(default_factory=dict)
    full_extra: list[Axes] = field(default_factory=list)
    sweep: tuple[str, ...] = ()
    threshold: float | None = None
    budget: float | None = None

    def grids(self, level: str, max_size: int | None) -> list[Axes]:
        main = self.axes | self.levels.get(level, {})
        if max_size is not None and self.sweep:
            return [main | dict.fromkeys(self.sweep, range(1, max_size + 1))]
        if level == "quick" or max_size is not None:
            return [main]
        extra = [*self.extra, *(self.full_extra if level == "full" else ())]
        return [main, *(self.axes | grid for grid in extra)]

    def count(self, level: str, max_size: int | None) -> int:
        """How many cases there are at most, without making them."""
        return sum(
            math.prod(len(values) for name, values in grid.items() if name != DEVICE_AXIS)
            for grid in self.grids(level, max_size)
        )

    def cases(self, level: str, max_size: int | None) -> list[Case]:
        """Make the cases: each point once, on every device that any of its grids allows."""
        points: dict[str, tuple[dict[str, Any], tuple[str, ...] | None]] = {}
        for grid in self.grids(level, max_size):
            axes = {name: values for name, values in grid.items() if name != DEVICE_AXIS}
            for values in itertools.product(*axes.values()):
                point = dict(zip(axes, values, strict=True))
                devices = tuple(grid[DEVICE_AXIS]) if DEVICE_AXIS in grid else None
                _, earlier = points.get(repr(point), (point, ()))
                both = None if earlier is None or devices is None else (*earlier, *devices)
                points[repr(point)] = point, both
        return [Case(*point, self.threshold, self.budget) for point in points.values()]
