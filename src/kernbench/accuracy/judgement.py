"""The one judgement of an output: under ever more evidence, until that admits it or runs out."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from kernbench.accuracy import limits
from kernbench.accuracy.allowances import nonfinite, ties
from kernbench.accuracy.evidence import Evidence
from kernbench.accuracy.tolerance import rows
from kernbench.accuracy.tolerance.assessment import Assessment, Fault, assess
from kernbench.accuracy.tolerance.bounds import Tolerance
from kernbench.accuracy.tolerance.noise import Noise, trust
from kernbench.accuracy.tolerance.own_error import OwnError
from kernbench.accuracy.tolerance.shaker import Shaker, Shaking, TooDeep
from kernbench.arrays import compute, dtypes, frameworks, modules
from kernbench.arrays import precision as precisions
from kernbench.arrays.compute import Array
from kernbench.arrays.dtypes import DType
from kernbench.arrays.precision import Precision
from kernbench.call.options import CallOptions

# A reference within these is also run as written and shaken, just to learn the resolution.
_AFFORDABLE_ELEMENTS, _AFFORDABLE_STEPS = 1 << 20, 32
_RUNS_BEFORE_PARTING = 3


class Judgement:
    """That of a float output. `found` has the tolerance that admitted it, or the nearest miss."""

    def __init__(
        self,
        evidence: Evidence,
        index: int,
        got: Array,
        dtype: DType,
        options: CallOptions,
        usual_peak: float = 0,
    ) -> None:
        self.evidence, self.index, self.got, self.dtype = evidence, index, got, dtype
        self.options, self.expected = options, evidence.expected[index]
        self.peak = evidence.peak(index)
        self.shaking = shaking_for(evidence, dtype, options.precision)
        self.shaker: Shaker | None = None
        """That of the latest shaken run, which knows what the reference is made of."""
        # A part of the test's values may have only small results, which a kernel flushes alike.
        peak = max(self.peak, usual_peak * self.shaking.is_resized)
        self._plain = Tolerance.plain(dtype, self.shaking.precision, peak)
        if self.shaking.is_resized and evidence.reference.plan and not self.peak:
            # At an extent of 1 a gradient's terms may cancel exactly, in the reference alone.
            share = math.sqrt(self.shaking.precision.accumulator.eps)
            residue = usual_peak * max(self._plain.relative, share)
            self._plain = replace(self._plain, absolute=self._plain.absolute + residue)
        self._most_runs = limits.MOST_RUNS
        stress = evidence.reference.arguments.stress
        self._is_extreme = bool(stress and stress.changes)
        self._is_mixed = bool(stress and any(each.kind == "mixed" for _, each in stress.changes))
        # On extreme values whole rows saturate or round alike, so only elements are judged.
        self._base = replace(self._plain, judges_whole=not self._is_extreme)
        self.is_given = options.has_tolerance
        """Whether the test's own tolerance decides."""
        if self.is_given:
            self._base = Tolerance(options.rtol or 0.0, options.atol or 0.0)
        elif self._is_extreme and evidence.reference.plan:
            self._base = replace(self._base, doubts=self._cancellation())
        if evidence.doubts:
            doubts = rows.grid(evidence.doubts[index])
            is_kink = doubts > limits.JUMP * self.peak
            smooth = doubts * ~is_kink + (0 if self._base.doubts is None else self._base.doubts)
            self._base = replace(self._base, doubts=smooth).excusing("at a kink", doubts * is_kink)

    @property
    def own(self) -> OwnError:
        return self.evidence.own_error(self.index, self._plain)

    @property
    def takes_narrow_steps(self) -> bool:
        """Whether the reference, as it is written, errs far more than the output's dtype does."""
        return self.own.share > limits.NARROW_STEPS_EPS * self.shaking.precision.eps

    def conclude(self, most_runs: int | None = None) -> Assessment:
        self._most_runs, nearest = most_runs or self._most_runs, None
        for found in self._assessments():
            self.found = found
            if found.fault is None and not self._has_lost_the_result(found):
                return found
            if nearest is None or _distance(found) <= _distance(nearest):
                nearest = found
        assert nearest is not None
        self.found = nearest
        return nearest

    def ratios(self) -> tuple[float, float]:
        """Its error over the reference's own: as a root mean square, and at the worst element."""
        excused = [*self._base.margins.values(), self._base.doubts]
        return self.own.ratios(self.got, [each for each in excused if each is not None])

    @property
    def is_drowned(self) -> bool:
        """Whether the rounding of large values, which the reference has too, may reach small ones.

        A scan carries it from row to row of a mixed draw, and a transform from an offset to all.
        """
        if not (self._is_extreme and (self._is_mixed or compute.is_complex(self.expected))):
            return False
        # Shaking has explained these errors: a gradient cancels where two inputs are large at once.
        if self._is_mixed and self.evidence.reference.plan and self.found.fault is Fault.BEYOND_CAP:
            return True
        rms, worst = self.ratios()
        return self.own.is_known and rms <= limits.CAP and worst <= limits.NEAR_OWN

    def resolution(self) -> float:
        """The smallest common gain that is refused, shaking included where that is cheap."""
        is_large = self.evidence.reference.size + compute.size(self.got) > _AFFORDABLE_ELEMENTS
        # The own error of a few long sums says little of what shaking would allow them.
        few = compute.size(self.got) < limits.FEWEST_FOR_RMS
        if self.options.has_tolerance or (is_large and not few):
            return self.found.resolution
        noises: tuple[Noise, ...] = (self.own.noise,)
        runs = self.evidence.shaken(replace(self.shaking, most_steps=_AFFORDABLE_STEPS))
        with suppress(TooDeep):
            for noise in runs.noises(self.index, 8 if few and not is_large else 1):
                noises = self.own.noise, replace(noise, gain=1 / trust(noise.runs))
        tolerance = replace(self._base, noises=noises)
        return max(self.found.resolution, assess(self.got, self.expected, tolerance).resolution)

    def is_vacuous(self) -> bool:
        """Whether zeros would have passed for an output that is not zero in exact arithmetic."""
        if self.found.resolution < 1 or not self.peak:
            return False
        noises = self.evidence.shaken(self.shaking).noises(self.index, 1)
        largest = max((float(noise.each.max()) for noise in noises), default=0.0)
        in_float64 = largest * 2.0**-52 / self.shaking.precision.accumulator.eps
        return (
            self.peak > limits.ZERO_WITHIN * limits.deviations(compute.size(self.got)) * in_float64
        )

    def _assessments(self) -> Iterator[Assessment]:
        """Each may look at `self.found`, which is the one before."""
        is_stressed = self.evidence.reference.arguments.stress
        yield self._under()
        if is_stressed and (free := nonfinite.floats(self.evidence, self.index, self.got)).any():
            yield self._excusing("beside inf or NaN", free)
        if self.options.has_tolerance and not is_stressed:
            return
        if not self.own.is_known or self.own.share > limits.NARROW_STEPS_EPS * 2.0**-23:
            self.evidence.require_repeatable()
        if self.is_given and is_stressed and not self.own.keeps_to(self._base):
            self._add_automatic_tolerance()
        if not self.is_given:
            self._base = replace(self._base, noises=(self._widened(self.own.noise),))
            yield self._under()
        if self.found.wrong_count and (lost := self._lost()).any():
            yield self._excusing("that the reference itself loses in its dtypes", lost)
        is_due = self.found.wrong_count and self._is_extreme and not self.is_given
        if is_due and (nearby := self.own.nearby(only_lost=not self._may_cancel)).any():
            yield self._excusing("beside larger errors of the reference itself", nearby)
        if self._has_found_residues():
            yield self._under()
        if not self.is_given:
            for shaking, cap in self._shakings():
                yield from self._by_shaking(shaking, cap)
                if self._is_mixed and self.is_drowned:
                    return
        elif self._has_found_kinks():
            yield self._under()

    def _has_lost_the_result(self, found: Assessment) -> bool:
        """On extreme values the noise may exceed the result, which the reference still gets."""
        is_due = self._is_extreme and found.tolerance.noises and not self.evidence.reference.plan
        if is_due and self.peak and self.own.share:
            limit = max(limits.NEAR_OWN, limits.LOST_SHARE / self.own.share)
            if (ratio := self.ratios()[0]) > limit and compute.size(
                self.got
            ) >= limits.FEWEST_FOR_RMS:
                found.blame(Fault.BEYOND_CAP, ratio, limit)
        return found.fault is not None

    def _add_automatic_tolerance(self) -> None:
        given, plain, self.is_given = self._base, self._plain, False
        self._base = replace(
            plain,
            relative=max(given.relative, plain.relative),
            absolute=given.absolute + plain.absolute,
            doubts=self._cancellation() if self.evidence.reference.plan else None,
            judges_whole=False,
            margins=given.margins,
        )

    def _cancellation(self) -> Array:
        """A gradient is a difference of terms, which are as large as the gradients around it."""
        return rows.largest_nearby(rows.sizes(self.expected)) * (self._plain.relative * self._gain)

    @property
    def _may_cancel(self) -> bool:
        """Whether a right kernel may be arranged so that large terms cancel at other elements."""
        reference = self.evidence.reference
        return len(reference.arguments.inputs) > 1 or reference.plan is not None

    @property
    def _gain(self) -> float:
        is_gradient = self.evidence.reference.plan is not None
        is_wide = not self.shaking.precision.is_narrow
        # Dozens of shapes give an unlucky rounding dozens of chances.
        if (self._is_extreme and (is_gradient or is_wide)) or (self.shaking.is_resized and is_wide):
            return limits.STRESS_GAIN
        return limits.GRADIENT_GAIN if is_gradient else 1

    def _widened(self, noise: Noise) -> Noise:
        return replace(noise, gain=noise.gain * self._gain)

    def _shakings(self) -> Iterator[tuple[Shaking, float]]:
        """The precisions at which a right kernel could take its steps, each with its cap."""
        shaking, precision = self.shaking, self.shaking.precision
        near, far = limits.NEAR_OWN, limits.CAP
        if self._is_extreme:
            near, far = limits.CAP, limits.STRESS_CAP
        if precision.is_declared:
            yield shaking, math.inf
        elif precision.is_narrow:
            yield shaking, near if shaking.narrows_wide_data else far
            # Where the reference happens to be exact, float32's noise can be beyond the cap.
            if self.own.ratios(self.got, [])[1] > limits.NEAR_OWN:
                yield replace(shaking, precision=precision.accumulator), math.inf
        else:
            yield shaking, math.inf
            narrow = self._precision_of_steps()
            if narrow and not self._is_mostly_beyond(near):
                yield replace(shaking, precision=narrow, narrows_wide_data=True), near

    def _precision_of_steps(self) -> Precision | None:
        """The narrow type that the reference may compute in, on its way to a wide output."""
        reference = self.evidence.reference
        if reference.framework not in ("torch", "jax") or not self.own.is_known:
            return None
        if halves := _halves(self.evidence):
            return max(map(precisions.of, halves), key=lambda each: each.eps)
        return precisions.intended("bfloat16") if self.takes_narrow_steps else None

    def _by_shaking(self, shaking: Shaking, cap: float) -> Iterator[Assessment]:
        runs, noise = self.evidence.shaken(shaking), None
        for noise in runs.noises(self.index, self._most_runs):
            self.shaker = self.shaker or runs.shaker
            yield self._capped(noise, cap)
            if self._has_found_kinks() | self._has_found_residues():
                yield self._capped(noise, cap)
            if self._is_hopeless(noise, cap):
                return
            # Its kinds are then judged one at a time, which costs less than more runs would.
            if self._is_mixed and noise.runs >= _RUNS_BEFORE_PARTING and self.is_drowned:
                return
        is_local = self.found.wrong_count or self.found.fault is Fault.BEYOND_CAP
        if noise and is_local and self._most_runs == limits.MOST_RUNS:
            self._base = self._base.excusing("at a step", runs.steps(self.index, self.expected))
            yield self._capped(noise, cap)

    def _under(self, *shaken: Noise) -> Assessment:
        tolerance = replace(self._base, noises=(*self._base.noises, *map(self._widened, shaken)))
        return assess(self.got, self.expected, tolerance)

    def _excusing(self, cause: str, margin: Array) -> Assessment:
        self._base = self._base.excusing(cause, margin)
        return self._under()

    def _capped(self, noise: Noise, cap: float) -> Assessment:
        """Under the noise of shaking, which may excuse only so much more than the own error."""
        found = self._under(noise)
        if found.fault is None and cap < math.inf:
            like_shaken = limits.LIKE_SHAKEN + limits.DEVIATIONS * noise.wobbles[1]
            most = max(limits.NEAR_OWN, like_shaken * self.own.times(noise.each)[0])
            caps = min(most, cap), min(limits.AT_WORST * most, limits.CAP)
            caps = (cap, math.inf) if self._is_extreme else caps
            for ratio, limit in zip(self.ratios(), caps, strict=True):
                if ratio > (limit := limit * limits.luck(compute.size(self.got))):
                    found.blame(Fault.BEYOND_CAP, ratio, limit)
        return found

    def _is_hopeless(self, noise: Noise, cap: float) -> bool:
        """Whether most of it would be wrong even if the runs so far had been very unlucky."""
        count = compute.size(self.got)
        if math.isinf(self.found.largest_error):
            return True
        if self.found.fault is Fault.BEYOND_CAP:
            return self._is_mostly_beyond(cap)
        if self.found.whole_fault is Fault.SCALE and noise.slope:
            beyond = abs(self.found.seen) - self.found.limit
            if beyond > limits.luck(noise.runs) ** 2 * noise.slope / trust(noise.runs):
                return True
        # A lone element without noise may be at a step that no run has crossed yet.
        if count < limits.FEWEST_FOR_RMS and not (noise.each > 0).all():
            return False
        found = self._under(replace(noise, gain=limits.luck(noise.runs) ** 2))
        return found.wrong_count > count / 2 or found.whole_fault in (Fault.SCALE, Fault.TRUNCATION)

    def _is_mostly_beyond(self, cap: float) -> bool:
        return self.own.median_ratio(self.got) > cap * limits.luck(compute.size(self.got))

    def _has_found_kinks(self) -> bool:
        """Look once for the elements of a gradient that have more than one right value."""
        is_due = self.found.wrong_count and "at a kink" not in self._base.margins
        if not (is_due and self.evidence.reference.plan):
            return False
        jumps = ties.kinks(self.evidence, self.index, self.got)
        self._base = self._base.excusing("at a kink", jumps)
        return bool(jumps.any())

    def _has_found_residues(self) -> bool:
        """Once a gradient is right as a whole, its terms may cancel inexactly at a few elements."""
        found, count, cause = self.found, compute.size(self.got), "where a gradient's terms cancel"
        is_local = 0 < found.wrong_count <= limits.UNJUDGED_SHARE * count and not found.whole_fault
        is_due = self.evidence.reference.plan and self.own.is_known and not self.is_given
        if not (is_due and is_local) or cause in self._base.margins:
            return False
        margin = self.own.usual() * (limits.deviations(count) * self._gain)
        self._base = self._base.excusing(cause, margin)
        return True

    def _lost(self) -> Array:
        """Where the kernel gives what the reference gives, and that is far from the exact value."""
        reference, lost = self.evidence.reference, self.own.lost & self.own.is_alike(self.got)
        kernels = [each.fn for each in reference.call.implementations.values()]
        # A function that was written for float64 does not make overflow in float16 right.
        is_meant = modules.behind(reference.fn) is not None or any(
            f is reference.fn for f in kernels
        )
        if is_meant or "float16" not in _halves(self.evidence) or not lost.any():
            return lost
        in_float32 = self.evidence.own_error(self.index, self._plain, in_float32=True)
        return lost & in_float32.lost if in_float32.is_known else lost


def shaking_for(evidence: Evidence, dtype: DType, declared: Precision | None) -> Shaking:
    """How a kernel with an output of this dtype is taken to compute."""
    reference, float32 = evidence.reference, dtypes.resolve("float32")
    floats, dout = reference.arguments.floats, reference.plan.dout if reference.plan else ()
    basis = dtype if dtypes.is_inexact(dtype) else reference.arguments.widest_float or float32
    if dtypes.is_float8(basis):
        # Nothing is computed in fp8: it is what a wider result is stored as.
        wider = [slot.dtype for slot in floats if not dtypes.is_float8(slot.dtype)]
        basis = min(wider, key=lambda kind: kind.itemsize, default=float32)
    else:
        # A float32 weight's gradient is no finer than the gradients that it is made from.
        basis = max([basis, *(s.dtype for s in dout)], key=lambda kind: precisions.of(kind).eps)
    precision, stress = precisions.of(basis, declared), reference.arguments.stress
    narrowest = min((slot.dtype.itemsize for slot in floats if slot not in dout), default=0)
    return Shaking(
        precision,
        on_gpu=reference.call.device.location.startswith("cuda"),
        narrows_wide_data=precision.is_narrow and narrowest > 2,
        accumulates_narrow=precision.is_declared and precision.name == dtype.name,
        stress=frozenset(stress.kinds if stress and stress.changes else ()),
        is_resized=bool(stress and stress.kind == "shapes"),
    )


def _halves(evidence: Evidence) -> list[DType]:
    """The half types among the inputs and the parameters."""
    given = [slot.array for slot in evidence.reference.arguments.floats]
    given += modules.parameters(evidence.reference.fn).values()
    kinds = set(map(frameworks.dtype_of, given))
    return [kind for kind in kinds if dtypes.is_inexact(kind) and kind.itemsize == 2]


def _distance(found: Assessment) -> tuple[bool, float, bool]:
    """Order the misses, the nearest first."""
    # Without a noise, an assessment has stopped counting at its first wrong piece.
    count = math.inf if found.wrong_count and not found.tolerance.noises else found.wrong_count
    return found.fault is not Fault.UNJUDGED, count, found.fault is not Fault.BEYOND_CAP
