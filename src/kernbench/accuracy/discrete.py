"""Integer results of float inputs, such as an argmax or a quantised value."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from kernbench.accuracy import emulation, perturbation
from kernbench.accuracy.compare import distance
from kernbench.accuracy.reference import Reference, Variation
from kernbench.arrays import chunks
from kernbench.arrays.dtypes import Host
from kernbench.arrays.precision import Precision

_TRIES = 16


class Alternatives:
    """The other values that the reference gives when its inputs are rounded differently.

    A result may take one of those, but not one in between: index 1 is no compromise of 0 and 3.
    """

    def __init__(self, reference: Reference, expected: list[Host], precision: Precision) -> None:
        self._reference, self._expected = reference, expected
        self._eps = precision.accumulator_eps if precision.is_storage else precision.eps
        self._variations = self._vary(precision)
        self._found: list[list[tuple[Host, Host]]] = []

    def slack(self, index: int, got: Host) -> Iterator[Host]:
        """Ever more of it, for as long as it is asked for: infinite where `got` is excused."""
        excused, step = np.zeros(got.size, np.float32), 0
        while step < len(self._found) or self._find_more():
            at, values = self._found[step][index]
            wanted, seen = chunks.pick(self._expected[index], at), chunks.pick(got, at)
            # Large integers, as from x * 1e9, move by many steps, and so do have values between.
            moved = distance(values, wanted)
            dense = moved <= 16 * self._eps * np.abs(wanted.astype(np.float64))
            near = dense & (distance(seen, wanted) <= moved)
            excused[at[near | (distance(seen, values) == 0)]] = np.inf
            step += 1
            yield excused

    def _find_more(self) -> bool:
        variation = next(self._variations, None)
        if variation is None:
            return False
        results = self._reference.varied(variation, self._expected) or self._expected
        changed = (np.flatnonzero(r != e) for r, e in zip(results, self._expected, strict=True))
        self._found.append(
            [(at, chunks.pick(r, at)) for at, r in zip(changed, results, strict=True)]
        )
        return True

    def _vary(self, precision: Precision) -> Iterator[Variation]:
        yield lambda _, values: emulation.narrowed(values, precision)
        hold_round = perturbation.has_round_numbers(self._reference)
        tries = partial(perturbation.by_rounding, self._reference, self._eps, hold_round=hold_round)
        yield from map(tries, range(_TRIES))
