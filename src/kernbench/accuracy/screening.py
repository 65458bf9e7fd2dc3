"""Judging a large output by the noise in a few of its slices.

Every element is compared. Slices that this leaves in doubt get shaken runs of their own.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernbench.accuracy.references import splitting
from kernbench.accuracy.references.base import Reference
from kernbench.accuracy.references.splitting import Split
from kernbench.accuracy.tolerance import mismatch, rows
from kernbench.accuracy.tolerance.assessment import Assessment, Fault, assess, in_stages
from kernbench.accuracy.tolerance.limits import Tolerance, sizes_of
from kernbench.accuracy.tolerance.noise import Noise
from kernbench.accuracy.tolerance.shaker import Shaking
from kernbench.arrays import compute, frameworks
from kernbench.arrays.compute import Array
from kernbench.arrays.dtypes import Host

# The sample has at least this many elements of the largest array, and this many of the output.
_SAMPLED_WORK, _SAMPLED_OUTPUTS = 1 << 17, 1 << 12
# A larger share would save too little over shaking the whole.
_LARGEST_SHARE = 1 / 4
# Slices in doubt are taken this many samples' worth at a time.
_SAMPLES_IN_BATCH = 4
# A row this many times smaller than the usual one may have less noise than the sample shows.
_QUIET = 8


@dataclass(frozen=True)
class Finding:
    assessment: Assessment
    tolerance: Tolerance
    wrong: Host | None = None
    """The wrong elements, where they are not all those beyond the tolerance."""


class Screen:
    def __init__(
        self,
        reference: Reference,
        expected: Array,
        index: int,
        axis: int,
        split: Split,
        shaking: Shaking,
        sample: Host,
    ) -> None:
        self._reference, self._expected, self._index = reference, expected, index
        self._axis, self._split, self._shaking, self._sample = axis, split, shaking, sample
        self.noise = self._noise_in(sample)
        self._slice_size = compute.size(expected) // split.length
        row = rows.length(expected.shape)
        self._keeps_rows = row > 1 and math.prod(expected.shape[axis + 1 :]) % row == 0

    @classmethod
    def find(
        cls, reference: Reference, expected: Array, index: int, shaking: Shaking
    ) -> Screen | None:
        size = compute.size(expected)
        work = max(
            size, *(compute.size(reference.values(s)) for s in reference.arguments.inputs), 1
        )
        share = max(_SAMPLED_WORK / work, _SAMPLED_OUTPUTS / size)
        if share > _LARGEST_SHARE:
            return None

        def work_left(candidate: tuple[int, Split]) -> int:
            """In powers of two, so that the likeliest comes first among those that cost alike."""
            sizes = {s: compute.size(reference.values(s)) for s in reference.arguments.inputs}
            left = sum(n * (share if slot in candidate[1].axes else 1) for slot, n in sizes.items())
            return int(left).bit_length()

        for axis, split in sorted(splitting.candidates(reference, expected.shape), key=work_left):
            count = math.ceil(share * split.length)
            sample = np.sort(np.random.default_rng(0).choice(split.length, count, replace=False))
            screen = cls(reference, expected, index, axis, split, shaking, sample)
            if screen.noise:
                return screen
        return None

    def judge(self, got: Array, plain: Tolerance) -> Finding | None:
        """None where only shaking the whole can tell."""
        assert self.noise is not None
        for sampled, in_sample in self._assessments(got, plain, self._sample, self.noise):
            if in_sample.fault is None:
                tolerance = self._for_every_slice(sampled)
                found = assess(got, self._expected, tolerance, in_full=True)
                if found.fault is None:
                    return Finding(found, tolerance)
                if found.whole_fault is None or found.wrong_count:
                    second = self._second_look(got, tolerance, found)
                    is_cleared = second is not None and second.assessment.fault is None
                    if found.whole_fault is None or not is_cleared:
                        return second
        if in_sample.fault is None:
            return None
        tolerance = self._for_every_slice(sampled)
        found = assess(got, self._expected, tolerance, in_full=True)
        return Finding(found, tolerance) if found.fault else None

    def _assessments(
        self, got: Array, plain: Tolerance, at: Host, noise: Noise
    ) -> Iterator[tuple[Tolerance, Assessment]]:
        seen, meant = (compute.take(array, self._axis, at) for array in (got, self._expected))
        return in_stages(seen, meant, plain, noise.levels(self._index))

    def _second_look(self, got: Array, tolerance: Tolerance, found: Assessment) -> Finding | None:
        if found.scaled_rows.size and not self._keeps_rows:
            return None
        wrong = mismatch.wrong_elements(got, self._expected, tolerance)
        by_slice = np.moveaxis(wrong, self._axis, 0)
        starts = found.scaled_rows * rows.length(wrong.shape)
        doubtful = _union(
            np.flatnonzero(by_slice.any(tuple(range(1, wrong.ndim))) if wrong.ndim > 1 else wrong),
            np.unravel_index(starts, wrong.shape)[self._axis],
        )
        # Short slices get company, so that the batch has the magnitudes of the whole output.
        company = self._sample[:: -(-len(self._sample) * self._slice_size // _SAMPLED_OUTPUTS)]
        company = company[: _SAMPLED_OUTPUTS // self._slice_size]
        for batch in np.array_split(
            doubtful, -(-len(doubtful) // (_SAMPLES_IN_BATCH * len(self._sample)))
        ):
            at = _union(batch, company)
            if (noise := self._noise_in(at)) is None:
                return None
            # They were picked for their errors, so they are not judged as a whole.
            for own_tolerance, seen in self._assessments(got, tolerance, at, noise):  # noqa: B007
                if not (seen.wrong_count or seen.scaled_rows.size):
                    by_slice[at] = False
                    break
            else:
                if not seen.wrong_count:
                    return (
                        Finding(replace(found, fault=Fault.ROW_SCALE), tolerance)
                        if found.scaled_rows.size
                        else None
                    )
                own_got, meant = (
                    compute.take(array, self._axis, at) for array in (got, self._expected)
                )
                own = mismatch.wrong_elements(own_got, meant, own_tolerance)
                by_slice[at] = np.moveaxis(own, self._axis, 0)
                return Finding(replace(found, fault=Fault.ELEMENTS), tolerance, wrong)
        return Finding(replace(found, fault=None), tolerance)

    def _noise_in(self, at: Host) -> Noise | None:
        """None if the reference gives something else for those slices alone."""
        part = self._split.of(self._reference, at)
        results = part.attempt(None)
        meant = compute.take(self._expected, self._axis, at)
        if (
            not results
            or len(results) <= self._index
            or not splitting.alike(results[self._index], meant)
        ):
            return None
        return Noise(part.attempt, results, self._shaking)

    def _for_every_slice(self, sampled: Tolerance) -> Tolerance:
        level = sampled.level
        assert level is not None
        shape, factors = tuple(self._expected.shape), self._quietness
        slopes = float(np.median(frameworks.to_host(level.row_slopes)))
        if self._keeps_rows and level.row_factors is not None:
            # Rows differ alike in each slice, as under a causal mask.
            outer = math.prod(shape[: self._axis])
            logs = np.log(frameworks.to_host(level.row_factors)).reshape(
                outer, len(self._sample), -1
            )
            usual = np.exp(logs.mean(axis=1, keepdims=True)).repeat(self._split.length, axis=1)
            factors = usual.reshape(-1, 1) * (1 if factors is None else factors)
        by_row = None if factors is None else compute.beside(factors, self._expected)
        return replace(
            sampled,
            level=replace(level, row_factors=by_row, own=None, steps=None, row_slopes=slopes),
        )

    @cached_property
    def _quietness(self) -> Host | None:
        """The share of the sample's noise that each row gets. One that needs more is shaken."""
        grid = rows.grid(self._expected)
        if grid.shape[1] == 1:
            return None
        sums = compute.in_pieces(lambda span: frameworks.to_host(sizes_of(grid[span]).sum(1)), grid)
        sizes = np.concatenate(sums)
        if not (usual := rows.typical(sizes)) or _QUIET * sizes.min() >= usual:
            return None
        shares: Host = np.minimum(1, _QUIET * sizes / usual)
        return shares[:, None]


def _union(first: Host, second: Host) -> Host:
    """Of sorted arrays. NumPy's own goes by hashing, and is fifty times slower."""
    both = np.sort(np.concatenate([first, second]), kind="stable")
    return both[np.diff(both, prepend=-1) > 0]
