"""What the reference says of one draw. Each kind of run is made only when a verdict needs it."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from kernbench.accuracy.references.base import Answer, Reference, ReferenceRaised, ReturnedNothing
from kernbench.accuracy.tolerance import bounds, rows
from kernbench.accuracy.tolerance.bounds import Tolerance
from kernbench.accuracy.tolerance.own_error import OwnError
from kernbench.accuracy.tolerance.shaken_runs import ShakenRuns
from kernbench.accuracy.tolerance.shaker import Shaker, Shaking
from kernbench.accuracy.verdict import Unjudgeable
from kernbench.arrays import compute, dtypes, frameworks
from kernbench.arrays import precision as precisions
from kernbench.arrays.compute import Array
from kernbench.arrays.dtypes import DType

T = TypeVar("T")

# A result may be memory that the kernel reaches too, through an object or a closure.
_LARGEST_COPIED = 16 << 20
# Atomic sums differ from run to run too, but only by float64's rounding: far less than this share.
_REPEATABLE = 1e-9


class Runs:
    """The runs beside the exact one. One that raises gives None, and leaves its cause."""

    def __init__(self, reference: Reference, shapes: list[Any]) -> None:
        self._reference, self._shapes = reference, shapes
        self.failures: dict[str, str] = {}
        """By the kind of run."""

    def as_written(self) -> Answer | None:
        return self._made("as it is written", self._reference.as_written)

    def in_float32(self) -> Answer | None:
        return self._made("in float32", self._reference.in_float32)

    def shaken(self, shaker: Shaker, reference: Reference | None = None) -> list[Array] | None:
        answer = self._made("shaken", lambda: Answer((reference or self._reference).shaken(shaker)))
        return answer.arrays if answer else None

    def _made(self, kind: str, run: Callable[[], Answer]) -> Answer | None:
        try:
            with warnings.catch_warnings(action="ignore"):
                answer = run()
        except ReferenceRaised as error:
            self.failures[kind] = f"raised {error}"
            return None
        if _shapes(answer.arrays) != self._shapes:
            self.failures[kind] = "gave other shapes"
            return None
        return answer


class Evidence:
    """Shared by all implementations of a case, so that the reference runs once for them all."""

    def __init__(self, reference: Reference) -> None:
        self.reference, answer = reference, reference.exact()
        if answer.arrays and all(array is None for array in answer.arrays):
            raise ReturnedNothing(
                "the reference returned [None], not numbers; "
                "return the expected array, or a tuple of them"
            )
        self.expected = list(map(_detached, answer.arrays))
        self.outline, self.doubts, self.shapes = (
            answer.outline,
            answer.doubts,
            _shapes(self.expected),
        )
        self.runs = Runs(reference, self.shapes)
        self._kept: dict[object, Any] = {}

    def once(self, key: object, make: Callable[[], T]) -> T:
        if key not in self._kept:
            self._kept[key] = make()
        kept: T = self._kept[key]
        return kept

    def peak(self, index: int) -> float:
        """The largest finite magnitude of an expected output."""
        flat = self.expected[index].reshape(-1)
        look = lambda span: float(rows.sizes(flat[span]).max())  # noqa: E731
        return self.once(("peak", index), lambda: max(compute.in_pieces(look, flat), default=0.0))

    def as_written(self) -> Answer | None:
        """None if it does not run so, or if that is all that the exact result is."""
        return self.once("as written", self.runs.as_written) if self.reference.widens else None

    def own_dtypes(self) -> list[DType | None]:
        """Those that it gives as it is written, where its framework has rules for them."""
        if self.reference.framework not in ("torch", "jax"):
            return []
        answer = self.once("as written", self.runs.as_written)
        return answer.dtypes if answer else []

    def own_error(self, index: int, plain: Tolerance, *, in_float32: bool = False) -> OwnError:
        """A kernel that gives a wider dtype than the reference does is held to its float32 run."""

        def make() -> OwnError:
            answer, expected = self.as_written(), self.expected[index]
            given = next(iter(answer.dtypes[index:]), None) if answer else None
            is_coarser = (
                given is not None
                and plain.stored
                and dtypes.is_inexact(given)
                and precisions.of(given).eps > plain.stored.eps
            )
            if answer and (in_float32 or is_coarser):
                answer = self.once("in float32", self.runs.in_float32)
            return OwnError(
                answer and compute.beside(answer.arrays[index], expected), expected, plain
            )

        return self.once((index, plain.stored, plain.precision, in_float32), make)

    def shaken(self, shaking: Shaking) -> ShakenRuns:
        return self.once(shaking, lambda: ShakenRuns(self.runs.shaken, self.expected, shaking))

    def require_repeatable(self) -> None:
        """Refuse a random reference, whose randomness would be taken for rounding."""
        if not self.once("repeats", self._repeats):
            raise Unjudgeable(
                "the reference gives another result each time, so this check cannot fail; call "
                ".eval() on a module with dropout, pass the random numbers in as an argument, "
                "or use check="
            )

    def _repeats(self) -> bool:
        again = self.reference.exact().arrays
        pairs = [
            (a, b)
            for a, b in zip(again, self.expected, strict=False)
            if b is not None and compute.size(b)
        ]
        peak = max((float(rows.sizes(b).max()) for _, b in pairs), default=0.0)
        share = _REPEATABLE if self.reference.widens else _REPEATABLE**0.25
        return _shapes(again) == self.shapes and all(
            float(bounds.errors(a, b)[1].max()) <= share * peak for a, b in pairs
        )


def _shapes(arrays: list[Array]) -> list[tuple[int, ...] | None]:
    return [None if array is None else tuple(array.shape) for array in arrays]


def _detached(array: Array) -> Array:
    return array if array is None or array.nbytes > _LARGEST_COPIED else frameworks.clone(array)
