"""Integer results of float inputs, such as an argmax or a quantised value."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kernbench.accuracy.tolerance import limits
from kernbench.accuracy.tolerance.noise import Attempt
from kernbench.accuracy.tolerance.shaker import Shaker, Shaking
from kernbench.arrays import frameworks
from kernbench.arrays.compute import Array
from kernbench.arrays.dtypes import Host

# A try breaks each tie at random. With this many, every order of up to six equals is met.
_TRIES = 96
# Further tries help a few unlucky elements, never a quarter of many.
_TRIES_WHEN_HOPELESS = 8


class Alternatives:
    """The other values that the reference gives when it is rounded differently.

    A result may take one of those, but not one in between: index 1 is no compromise of 0 and 3.
    """

    def __init__(self, run: Attempt, expected: list[Array], index: int, shaking: Shaking) -> None:
        self._run, self._index, self._shaking = run, index, replace(shaking, breaks_ties=True)
        self._expected = frameworks.to_host(expected[index])
        self._found: list[tuple[Host, Host]] = []
        self._always_distinct = not repeats(self._expected).any()

    def unexplained(self, got: Host) -> Host:
        """True for each element that is neither the expected value nor an alternative."""
        wanted, seen = self._expected.reshape(-1), got.reshape(-1)
        wrong: Host = limits.errors(seen, wanted)[1] > 0
        eps = self._shaking.precision.accumulator.eps
        for attempt in range(_TRIES):
            hopeless = attempt == _TRIES_WHEN_HOPELESS and wrong.sum() > max(250, wrong.size / 4)
            if hopeless or not wrong.any():
                break
            at, values = self._try(attempt)
            if at.size:
                # Large integers, as from x * 1e9, move by many steps, and so have values between.
                moved = limits.errors(values, wanted[at])[1]
                dense = moved <= 64 * eps * np.abs(wanted[at].astype(np.float64))
                near = dense & (limits.errors(seen[at], wanted[at])[1] <= moved)
                wrong[at[near | (seen[at] == values)]] = False
        return wrong.reshape(got.shape)

    def repeated(self, got: Host) -> Host:
        """True where a row has a value twice, if the reference's rows never do."""
        twice = repeats(got)
        for attempt in range(_TRIES if twice.any() else 0):
            if self._always_distinct:
                self._try(attempt)
        return twice & self._always_distinct

    def _try(self, attempt: int) -> tuple[Host, Host]:
        if attempt == len(self._found):
            # A narrow kernel may compute in its own type or in float32.
            precision = self._shaking.precision
            precision = (
                precision.accumulator if attempt % 2 and not precision.is_declared else precision
            )
            results = self._run(Shaker(replace(self._shaking, precision=precision, run=attempt)))
            result = self._expected if results is None else frameworks.to_host(results[self._index])
            result = result if result.shape == self._expected.shape else self._expected
            self._always_distinct = self._always_distinct and not repeats(result).any()
            at = np.flatnonzero(result != self._expected)
            self._found.append((at, result.reshape(-1)[at]))
        return self._found[attempt]


def repeats(values: Host) -> Host:
    """True for each value that has come before in its row."""
    found = np.zeros(values.shape, bool)
    if values.ndim:
        order = np.argsort(values, axis=-1, kind="stable")
        ordered = np.take_along_axis(values, order, -1)
        np.put_along_axis(found, order[..., 1:], ordered[..., 1:] == ordered[..., :-1], -1)
    return found
