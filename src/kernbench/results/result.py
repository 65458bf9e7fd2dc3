"""What `kernbench(...)` and `kerncheck(...)` return."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from kernbench.errors import unknown


@dataclass(frozen=True)
class Result:
    """Times are medians in seconds per call, and None where nothing was timed.

    After a race, `result["name"]` is one implementation's; the result itself is that of `target`
    for a `Kernel`, and of the first entry otherwise.
    """

    name: str
    output: Any = field(repr=False)
    error: float | None
    time: float | None = None
    wall: float | None = None
    racers: Mapping[str, Result] = field(default_factory=dict, repr=False)

    def __getitem__(self, name: str) -> Result:
        if name not in self:
            raise KeyError(unknown("implementation", name, self))
        return self.racers.get(name, self)

    def __iter__(self) -> Iterator[str]:
        return iter(self.racers or [self.name])
