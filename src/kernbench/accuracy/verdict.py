"""What judging one call's outputs yields."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Protocol

Shape = tuple[int, ...]


class Wrong(Exception):
    """A kernel misbehaved. The checker adds which kernel, and when."""

    def __init__(self, message: str, **fields: object) -> None:
        """`fields` are those of `AccuracyError`."""
        super().__init__(message)
        self.fields = fields


class Unjudgeable(Wrong):
    """The reference cannot say what is right on this draw."""


@dataclass
class CheckVerdict:
    """A pass, and all that it rests on. The dicts are by the label of an output."""

    errors: dict[str, float] = field(default_factory=dict)
    """The largest error among the elements that were judged."""
    peaks: dict[str, float] = field(default_factory=dict)
    """The largest expected magnitude."""
    resolution: float | None = None
    """The smallest gain, common to all float outputs, that would have been refused."""
    grounds: set[str] = field(default_factory=set)
    """The noise and the allowances that were needed, such as 'shaking'."""
    unjudged: Counter[str] = field(default_factory=Counter)
    """How many elements were excused, by the cause."""
    narrow_error: float = 0.0
    """The reference's own relative error, where that is of a narrower type than its output's."""
    is_weak: bool = False
    """Whether few values passed on a wide tolerance, so that more draws would tell more."""
    vacuous: dict[str, str] = field(default_factory=dict)
    """The message for each output for which zeros would have passed too."""

    @property
    def error(self) -> float:
        """The largest error of an output over its largest expected magnitude."""
        return max((error / self.peaks[label] for label, error in self.errors.items()), default=0.0)

    def add(self, other: CheckVerdict) -> None:
        """Take in the verdict on another output, or on other slices of the same outputs."""
        for mine, theirs in ((self.errors, other.errors), (self.peaks, other.peaks)):
            mine |= {label: max(value, mine.get(label, 0)) for label, value in theirs.items()}
        known = (each for each in (self.resolution, other.resolution) if each is not None)
        self.resolution = min(known, default=None)
        self.grounds |= other.grounds
        self.unjudged += other.unjudged
        self.narrow_error = max(self.narrow_error, other.narrow_error)
        self.is_weak |= other.is_weak
        self.vacuous |= other.vacuous


class Oracle(Protocol):
    """Knows the right answer for one draw. It is asked only while that draw is loaded."""

    def shapes(self) -> list[Shape | None]:
        """Those of the outputs, with None for an output that is None."""

    def judge(self, returned: Any) -> CheckVerdict:
        """Raise `Wrong` unless what the kernel gave is right."""
