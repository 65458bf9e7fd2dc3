"""How one implementation fared, and how a race fails."""

from __future__ import annotations

import cProfile
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from kernbench.accuracy.checker import Checker
from kernbench.call.binding import Binding
from kernbench.errors import LONGEST_CAUSE, AccuracyError, add_lines, first_line
from kernbench.results.row import FailedRow, Row
from kernbench.support.strict_json import shortened
from kernbench.timing.measurement import Measurement

_BLAMED = "kernbench_blamed"


@dataclass
class Outcome:
    binding: Binding
    checker: Checker
    identity: dict[str, Any]
    """The fields that name its row, also where it has no time."""
    output: Any = None
    measurement: Measurement | None = None
    python_profile: cProfile.Profile | None = None
    row: Row | None = None
    failure: Exception | None = None
    stress: dict[str, Any] | None = None
    doubts: Sequence[str] = ()
    """What its stress draws could not show, and a budget that could not be enforced."""

    @property
    def name(self) -> str:
        return self.binding.name

    @property
    def status(self) -> str:
        if self.failure is None:
            return "ok"
        return "wrong" if self.failure is self.checker.refusal else "raised"

    @property
    def cause(self) -> str:
        """The failure, in one line."""
        assert self.failure is not None
        line, kind = first_line(self.failure), type(self.failure).__name__
        if self.status == "wrong":
            line = line.removeprefix(f"{self.name}: ")
        elif line != kind:
            line = f"{kind}: {line}"
        draw = getattr(self.failure, "draw", None)
        return line[:LONGEST_CAUSE] + f" (stress draw {draw})" * isinstance(draw, str)

    @property
    def failed_row(self) -> FailedRow:
        params = {key: shortened(value) for key, value in self.identity["params"].items()}
        row = FailedRow(status=self.status, cause=self.cause, **self.identity)
        return replace(row, params=params)


def still_right(outcomes: Sequence[Outcome]) -> list[Outcome]:
    return [outcome for outcome in outcomes if outcome.failure is None]


@contextmanager
def catching(*suspects: Outcome) -> Iterator[None]:
    """Note a failure of one of these, and go on. Anything else ends the race at once."""
    try:
        yield
    except Exception as error:
        culprits = [s for s in suspects if error is s.checker.refusal or error is s.binding.raised]
        if culprits:
            culprits[0].checker.keep_reproducer(error)
        if not culprits or culprits[0].binding.device.fault():
            raise
        culprit = culprits[0]
        culprit.failure, culprit.measurement = error, None
        culprit.output = culprit.row = None
        culprit.checker.clean_up()


def settle(outcomes: Sequence[Outcome], on_error: str) -> None:
    """Raise the first failure, naming them all; unless they are recorded, and the race goes on."""
    for outcome in still_right(outcomes):
        # One that a stress draw has excused would keep the call's arrays alive.
        outcome.checker.refusal = None
    failed = [outcome for outcome in outcomes if outcome.failure is not None]
    if on_error == "record" and len(failed) < len(outcomes):
        for outcome in failed:
            _release_frames(outcome.failure)
    elif failed and (first := failed[0].failure) is not None:
        vars(first)[_BLAMED] = [each.failed_row for each in failed]
        if len(failed) > 1:
            listed = (f"  {each.name} ({each.status}): {each.cause}" for each in failed)
            add_lines(first, f"{len(failed)} of {len(outcomes)} implementations failed:", *listed)
        raise first


def blamed_for(error: BaseException) -> list[FailedRow]:
    """The implementations whose failures ended a call with `error`, if that is how it ended."""
    return list(vars(error).get(_BLAMED, ()))


def _release_frames(error: BaseException | None) -> None:
    """A traceback would keep the failed call's arrays alive, so it is kept as text."""
    if error and error.__traceback__ and not isinstance(error, AccuracyError):
        error.add_note("".join(traceback.format_tb(error.__traceback__)).rstrip())
    while error is not None and error.__traceback__ is not None:
        error.__traceback__, error = None, error.__cause__ or error.__context__
