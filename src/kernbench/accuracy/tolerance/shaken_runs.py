"""Running the reference again and again, shaken, for as long as a result needs more noise."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from kernbench.accuracy import limits
from kernbench.accuracy.tolerance import rows
from kernbench.accuracy.tolerance.noise import Deviations, Noise
from kernbench.accuracy.tolerance.shaker import Shaker, Shaking
from kernbench.arrays import compute
from kernbench.arrays.compute import Array

Run = Callable[[Shaker], list[Array] | None]
"""Gives the reference's outputs, or None if it did not take what the shaking had made."""


class ShakenRuns:
    """The runs of one draw at one precision. A race's implementations and outputs share them."""

    def __init__(self, run: Run, expected: list[Array], shaking: Shaking) -> None:
        self._run, self._shaking = run, shaking
        self._outputs = {
            index: Deviations(output)
            for index, output in enumerate(expected)
            if output is not None and compute.size(output)
        }
        self._tried = self._runs = 0
        self._noises: dict[int, Noise] = {}
        self._steps: dict[int, Array] = {}
        self.shaker: Shaker | None = None
        """That of the latest run, which knows what the reference is made of."""

    def noises(self, index: int, most_runs: int) -> Iterator[Noise]:
        """Ever better estimates for one output. They end early if the reference raises."""
        stages = sorted({min(3, most_runs), *(1 << n for n in range(most_runs.bit_length()))})
        for runs in (stage for stage in stages if stage >= min(self._tried, most_runs)):
            while self._tried < runs:
                self._add_run()
            if not self._runs:
                return
            if index not in self._noises:
                self._noises[index] = self._outputs[index].noise()
            yield self._noises[index]

    def steps(self, index: int, expected: Array) -> Array:
        """How far each element jumps, where it lies at a step of the function, and else 0."""
        if index not in self._steps:
            sizes = rows.grid(rows.sizes(expected))
            xp, steps = compute.namespace(sizes), 0 * sizes
            smooth = self._noises[index].at(slice(None), sizes)[0] * 2**limits.STEP_BITS
            for run in range(limits.MOST_RUNS, 2 * limits.MOST_RUNS):
                coarser = replace(self._shaking, run=run, extra_bits=limits.STEP_BITS)
                if results := self._run(Shaker(coarser)):
                    moved = abs(self._outputs[index].moved(results[index]))
                    steps = xp.maximum(steps, moved * (moved > limits.STEP_DEVIATIONS * smooth))
            self._steps[index] = steps
        return self._steps[index]

    def _add_run(self) -> None:
        shaker = Shaker(replace(self._shaking, run=self._tried))
        results = self._run(shaker)
        self._tried += 1
        if results is not None:
            self.shaker, self._runs = shaker, self._runs + 1
            self._noises.clear()
            for index, output in self._outputs.items():
                output.add(output.moved(results[index]))
