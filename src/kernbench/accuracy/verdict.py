"""What judging one call's outputs yields."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Protocol

from kernbench.arrays.dtypes import Host


class Wrong(Exception):
    """A kernel misbehaved. The checker adds which kernel, and when."""

    def __init__(self, message: str, **fields: object) -> None:
        """`fields` are those of `AccuracyError`."""
        super().__init__(message)
        self.fields = fields


@dataclass
class Accepted:
    error: float = 0.0
    """The largest error, as a fraction of the largest expected magnitude."""
    weak: bool = False
    """Few values passed on a wide allowance: more draws would tell more."""
    vacuous: dict[int, str] = field(default_factory=dict)
    """The outputs for which zeros would have passed too, each with the message for it."""


class Judge(Protocol):
    """Knows the right answer for one draw."""

    def names(self) -> list[Any] | None:
        """The keys of the outputs, if they come in a dict."""

    def shapes(self) -> list[tuple[int, ...]]: ...

    def judge(self, outputs: list[Any], hosts: list[Host]) -> Accepted:
        """Raise `Wrong` unless the outputs, given also as NumPy arrays, are right."""
