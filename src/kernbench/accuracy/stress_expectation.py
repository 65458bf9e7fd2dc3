"""The right answer on a stress draw, where more than one result can be right, or none."""

from __future__ import annotations

import math
import sys
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from kernbench.accuracy import explain, shortcuts, ties
from kernbench.accuracy.expectation import Expectation
from kernbench.accuracy.references.base import Reference
from kernbench.accuracy.screening import Finding
from kernbench.accuracy.tolerance import discrete, rows
from kernbench.accuracy.tolerance.assessment import Fault
from kernbench.accuracy.tolerance.limits import Tolerance
from kernbench.accuracy.tolerance.noise import Noise
from kernbench.accuracy.tolerance.shaker import Shaking
from kernbench.accuracy.verdict import Accepted, Unjudgeable, Wrong
from kernbench.arrays import compute, dtypes, frameworks
from kernbench.arrays.compute import Array
from kernbench.arrays.dtypes import Host
from kernbench.call.options import CallOptions
from kernbench.tensors.variations import NAN, Stress

# Put in place of a planted NaN: a result that is the same for all three does not depend on it.
_STAND_INS = (1e3, -3e2, 0.37)


class StressExpectation(Expectation):
    """As strict as on any draw. Only before it refuses does it ask what else could be right."""

    def __init__(
        self, reference: Reference, options: CallOptions, stress: Stress, usual_peak: float
    ) -> None:
        """`usual_peak` is the largest expected value on the caller's own draw."""
        is_planted = stress.kind == "nonfinite"
        super().__init__(
            reference, replace(options, allow_nonfinite=options.allow_nonfinite or is_planted)
        )
        self._stress = stress
        if options.atol and usual_peak and self.peak > usual_peak:
            self._options = replace(self._options, atol=options.atol * self.peak / usual_peak)

    def judge_outputs(self, outputs: list[Any], place: explain.Place = explain.WHOLE) -> Accepted:
        try:
            return self._leniently(outputs, place)
        except Wrong as wrong:
            if "output" in wrong.fields and self._reference_fails_too(outputs, place):
                raise Unjudgeable("the reference itself is wrong in float32") from None
            raise

    def _leniently(self, outputs: list[Any], place: explain.Place) -> Accepted:
        try:
            return super().judge_outputs(outputs, place)
        except Wrong as wrong:
            if "output" not in wrong.fields:
                raise
            self._expected = self._expected or self._reference.exact().arrays
            with np.errstate(all="ignore"):
                excused = [self._excused(index, output) for index, output in enumerate(outputs)]
            if self._options.has_tolerance:
                # The test's tolerance was chosen for other values.
                with suppress(Wrong):
                    return self._by_rounding.judge_outputs(excused, place)
            if all(now is before for now, before in zip(excused, outputs, strict=True)):
                raise
        return super().judge_outputs(excused, place)

    def _shaking(self, dtype: dtypes.DType) -> Shaking | None:
        """Twice the noise. These draws magnify single roundings that a whole row then shares, so
        that the order of a kernel's steps, which the model cannot know, no longer averages out.
        """
        shaking = super()._shaking(dtype)
        return shaking and replace(shaking, extra_bits=1)

    def _plain_tolerance(self, dtype: dtypes.DType, peak: float) -> Tolerance:
        """Near to underflow, terms are flushed to zero. And the reference itself may cancel, as
        1 + tanh(x) does far below zero, where a kernel can be the more accurate of the two.
        """
        plain = super()._plain_tolerance(dtype, peak)
        if plain.precision is None:
            return plain
        accumulator = plain.precision.accumulator
        floor = 2.0**accumulator.least_exponent / accumulator.eps + peak * math.ulp(1.0)
        return replace(plain, absolute=plain.absolute + floor)

    def _find(
        self, index: int, got: Array, dtype: dtypes.DType, plain: Tolerance
    ) -> tuple[Finding, Noise | None]:
        """Many equal values may all round down. Ordinary draws have shown how it stores."""
        finding, noise = super()._find(index, got, dtype, plain)
        if finding.assessment.fault is Fault.TRUNCATION:
            finding = replace(finding, assessment=replace(finding.assessment, fault=None))
        return finding, noise

    @cached_property
    def _by_rounding(self) -> Expectation:
        return Expectation(self._reference, replace(self._options, rtol=None, atol=None))

    def _reference_fails_too(self, outputs: list[Any], place: explain.Place) -> bool:
        if any(
            dtypes.real_part(slot.dtype).itemsize > 4 for slot in self._reference.arguments.floats
        ):
            return False
        with shortcuts.turned_off() if "torch" in sys.modules else nullcontext():
            results = self._reference.in_float32().attempt(None)
        if results is None or len(results) != len(outputs):
            return False
        try:
            with np.errstate(all="ignore"):
                self._leniently(list(map(_like, outputs, results)), place)
        except Wrong:
            return True
        return False

    def _excused(self, index: int, output: Any) -> Any:
        """The output, with the expected value wherever its own is as good."""
        if self._expected[index] is None or not compute.size(self._expected[index]):
            return output
        got, meant = frameworks.to_host(output), frameworks.to_host(self._expected[index])
        is_float = dtypes.is_inexact(got.dtype) and dtypes.is_inexact(meant.dtype)
        if self._stress.kind == "nonfinite" and is_float:
            free = self._beside_nonfinite(index, got, meant)
        elif self._stress.kind == "nonfinite" and got.dtype != bool:
            # What NaN is cast to, and where it sorts, differs between libraries.
            free = np.full(got.shape, self._stress.variation is NAN or got.itemsize < 4)
        else:
            free = np.zeros(got.shape, bool)
        free = free | self._among_ties(index, got, meant)
        return _like(output, np.where(free, meant.astype(got.dtype), got)) if free.any() else output

    def _beside_nonfinite(self, index: int, got: Host, meant: Host) -> Host:
        is_lost, is_nan = ~np.isfinite(got), np.isnan(meant)
        # A compensated sum makes NaN of any inf. Nothing else may of -inf, which masks use.
        sums = any(isinstance(kept, Noise) and kept.most_terms > 2 for kept in self._kept.values())
        free: Host = (is_lost & is_nan) | (np.isnan(got) & np.isinf(meant) & (sums | (meant > 0)))
        if self._stress.variation is not NAN:
            # inf - inf and 0 * inf have no one answer, nor has the rest of a row that holds one.
            in_spoilt_row = is_nan.any(-1, keepdims=True) & is_lost if meant.ndim > 1 else False
            return free | is_nan | in_spoilt_row | (np.isinf(meant) & (got.itemsize == 1))
        is_gradient = self._reference.plan is not None
        if is_gradient or (is_nan & ~is_lost).any():
            depends = self._once(("depends", index), lambda: self._depends_on_nan(index))
            # A reference spreads NaN by 0 * NaN, where a kernel may skip the product.
            free |= is_nan & ~depends
            # Nothing says which way a branch goes at NaN, on the way back.
            free |= is_gradient & depends & ~is_nan
        return free

    def _depends_on_nan(self, index: int) -> Host:
        reference, results = self._reference, []
        for value in _STAND_INS:
            parts = {
                s: _without_nan(reference.values(s), value) for s in reference.arguments.floats
            }
            if (found := reference.on(parts).attempt(None)) is None:
                return np.ones(tuple(self._expected[index].shape), bool)
            results.append(frameworks.to_host(found[index]))
        slack = 1e-9 * rows.typical(results[-1])
        depends: Host = ~np.all([np.abs(r - results[-1]) <= slack for r in results[:-1]], axis=0)
        return depends

    def _among_ties(self, index: int, got: Host, meant: Host) -> Host | bool:
        """Rows in which a gradient is one of several, or indices may come in another order."""
        if self._reference.plan is not None:
            is_valid = np.isfinite(got)
        elif meant.dtype.kind in "iu" and meant.ndim and not discrete.repeats(meant).any():
            lengths = (max(slot.shape, default=0) for slot in self._reference.arguments.inputs)
            end = max(meant.max() + 1, *lengths)
            is_valid = ~discrete.repeats(got) & (got >= min(0, meant.min())) & (got < end)
            if self._stress.kind == "flat":
                is_valid &= ties.picks_equal_keys(self._reference, meant, got)
        else:
            return False
        jumps = self._once(
            ("jumps", index), lambda: ties.jumps(self._reference, self._expected[index], index)
        )
        if not meant.ndim:
            return bool(jumps & is_valid)
        tied: Host = jumps.any(-1, keepdims=True) & is_valid.all(-1, keepdims=True)
        return tied


def _like(output: Any, values: Array) -> Any:
    """In the dtype of a kernel's output, or as a number if that is one."""
    if output is None or values is None:
        return output
    host = frameworks.to_host(values).astype(frameworks.dtype_of(output))
    return host if frameworks.of(output) or host.ndim else host.item()


def _without_nan(array: Any, value: float) -> Array:
    wide = compute.widened(compute.computable(array))
    xp = compute.namespace(wide)
    return compute.whole(xp.nan_to_num(wide, nan=value, posinf=math.inf, neginf=-math.inf))
