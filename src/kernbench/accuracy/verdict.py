"""What judging one call's outputs yields."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Protocol


class Wrong(Exception):
    """A kernel misbehaved. The checker adds which kernel, and when."""

    def __init__(self, message: str, **fields: object) -> None:
        """`fields` are those of `AccuracyError`."""
        super().__init__(message)
        self.fields = fields


class Unjudgeable(Wrong):
    """The fault is the reference's, on this draw: it cannot say what is right."""


@dataclass
class Accepted:
    error: float = 0.0
    """The largest error, as a fraction of the largest expected magnitude."""
    weak: bool = False
    """Few values passed on a wide tolerance: more draws would tell more."""
    vacuous: dict[str, str] = field(default_factory=dict)
    """The outputs for which zeros would have passed too, each with the message for it."""

    def add(self, other: Accepted) -> None:
        self.error, self.weak = max(self.error, other.error), self.weak or other.weak
        self.vacuous |= other.vacuous


class Judge(Protocol):
    """Knows the right answer for one draw. It is asked only while that draw is loaded."""

    def shapes(self) -> list[tuple[int, ...] | None]:
        """None for an output that is None."""

    def judge(self, returned: Any) -> Accepted:
        """Raise `Wrong` unless what the kernel gave is right."""
