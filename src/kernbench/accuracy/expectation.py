"""The right answer for one draw, and the judgement of results against it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from kernbench.accuracy import explain, ties
from kernbench.accuracy.references.base import Reference, ReturnedNothing
from kernbench.accuracy.screening import Finding, Screen
from kernbench.accuracy.structure import Shape, Structure
from kernbench.accuracy.tolerance import assessment, limits, mismatch
from kernbench.accuracy.tolerance.assessment import Fault, assess
from kernbench.accuracy.tolerance.discrete import Alternatives
from kernbench.accuracy.tolerance.limits import Tolerance
from kernbench.accuracy.tolerance.noise import Noise, RandomReference
from kernbench.accuracy.tolerance.shaker import Shaking
from kernbench.accuracy.verdict import Accepted, Unjudgeable, Wrong
from kernbench.arrays import compute, dtypes, frameworks
from kernbench.arrays import precision as precisions
from kernbench.arrays.compute import Array
from kernbench.arrays.dtypes import DType
from kernbench.call.options import CallOptions

# A result may be memory that the kernel reaches too, through an object or a closure.
_LARGEST_COPIED = 16 << 20
# An answer that takes more than this share of the free memory is worked out again when wanted.
_SHARE_KEPT = 1 / 8
# A result that is zero in exact arithmetic comes out as this much of float64's own rounding.
_FLOAT64_NOISE = 16 * 2.0**-52


class Expectation:
    """Shared by all implementations of a case, so that the reference runs once for them all."""

    def __init__(
        self,
        reference: Reference,
        options: CallOptions,
        screened: dict[object, Tolerance] | None = None,
    ) -> None:
        """`screened` is shared among draws of one distribution, whose noise is alike."""
        self._reference, self._options = reference, options
        self._screened = {} if screened is None else screened
        answer = reference.exact()
        if all(array is None for array in answer.arrays) and answer.arrays:
            raise ReturnedNothing(
                "the reference returned [None], not numbers; "
                "return the expected array, or a tuple of them"
            )
        self._expected = list(map(_detached, answer.arrays))
        shapes = [None if array is None else tuple(array.shape) for array in answer.arrays]
        self.structure = Structure(
            shapes,
            answer.outline,
            reference.arguments,
            options,
            reference.plan,
            cache(reference.own_dtypes),
        )
        self._extremes = list(map(_extremes, self._expected))
        self._kept: dict[object, Any] = {}

    @property
    def peak(self) -> float:
        return max((peak for peak, _ in self._extremes), default=0.0)

    def shapes(self) -> list[Shape | None]:
        return self.structure.shapes

    def judge(self, returned: Any) -> Accepted:
        return self.judge_outputs(self.structure.outputs(returned))

    def judge_outputs(self, outputs: list[Any], place: explain.Place = explain.WHOLE) -> Accepted:
        """`place` says which slices of the kernel's outputs these are."""
        self._expected = self._expected or self._reference.exact().arrays
        accepted = Accepted()
        try:
            for index, (output, expected) in enumerate(zip(outputs, self._expected, strict=True)):
                if expected is not None:
                    with np.errstate(all="ignore"):
                        accepted.add(self._judge_one(index, output, place))
        except RandomReference:
            raise Unjudgeable(
                "the reference gives another result each time, so this check cannot fail; call "
                ".eval() on a module with dropout, pass the random numbers in as an argument, "
                "or use check="
            ) from None
        finally:
            self._free_memory()
        return accepted

    def _judge_one(self, index: int, output: Any, place: explain.Place) -> Accepted:
        expected, (peak, _) = self._expected[index], self._extremes[index]
        dtype = self.structure.judged_dtype(index, output, frameworks.dtype_of(expected), peak)
        label = self.structure.label(index) + place.words(index)
        if not compute.size(expected):
            return Accepted()
        self._require_finite(index, dtype, label)
        got, plain = compute.beside(output, expected), self._plain_tolerance(dtype, peak)
        finding, noise = self._find(index, got, dtype, plain)
        if finding.assessment.fault and (narrow := self._narrow_steps(index, dtype, finding)):
            dtype, plain = narrow, self._plain_tolerance(narrow, peak)
            finding, noise = self._find(index, got, dtype, plain)
        found = finding.assessment
        if found.fault is not None:
            raise self._refusal(index, got, dtype, finding, noise, place)
        accepted = Accepted(found.largest_error / (peak if peak > found.largest_error else 1.0))
        accepted.weak = (
            bool(noise and noise.most_terms > 2) and compute.size(got) < assessment.FEWEST_FOR_WHOLE
        )
        if self._zeros_would_pass(index, dtype, finding):
            accepted.vacuous[self.structure.label(index)] = explain.vacuous(
                label, peak, self._options.has_tolerance
            )
        return accepted

    def _find(
        self, index: int, got: Array, dtype: DType, plain: Tolerance
    ) -> tuple[Finding, Noise | None]:
        """Each wider tolerance costs runs of the reference, unless another kernel has paid."""
        expected, shaking = self._expected[index], self._shaking(dtype)
        is_final = shaking is None or self._options.has_tolerance
        finding = Finding(
            assess(got, expected, plain, in_full=is_final or not dtypes.is_inexact(dtype)), plain
        )
        if finding.assessment.fault is None or shaking is None or is_final:
            return finding, None
        if not dtypes.is_inexact(dtype):
            return self._among_alternatives(index, got, shaking, finding), None
        key = index, shaking, tuple(expected.shape), self._reference.plan is None
        if earlier := self._screened.get(key):
            earlier = replace(earlier, absolute=plain.absolute)
            if (found := assess(got, expected, earlier)).fault is None:
                return Finding(found, earlier), None
        screen = self._once(
            (index, shaking), lambda: Screen.find(self._reference, expected, index, shaking)
        )
        if screen and (screened := screen.judge(got, plain)):
            if screened.assessment.fault is None and not screened.assessment.wrong_count:
                self._screened[key] = screened.tolerance
            return screened, screen.noise
        noise = self._noise(shaking)
        for tolerance, found in assessment.in_stages(got, expected, plain, noise.levels(index)):
            finding = Finding(found, tolerance)
            if found.fault is None:
                break
        return finding, noise

    def _narrow_steps(self, index: int, dtype: DType, finding: Finding) -> DType | None:
        """The narrow type that the reference itself rounds to, on its way to a wider output."""
        reference, options = self._reference, self._options
        inputs = [slot.dtype for slot in reference.arguments.floats]
        halves = [kind for kind in inputs if kind.itemsize == 2]
        is_settled = options.has_tolerance or options.precision or options.out_dtype
        if is_settled or not halves or dtype != "float32" or reference.plan or reference.canonical:
            return None
        own, expected = next(iter(reference.own_outputs()[index:]), None), self._expected[index]
        if not frameworks.of(own) or frameworks.dtype_of(own) != dtype:
            return None
        if assess(compute.beside(own, expected), expected, finding.tolerance).fault is None:
            return None
        return max(halves, key=lambda kind: precisions.of(kind).eps)

    def _among_alternatives(
        self, index: int, got: Array, shaking: Shaking, exact: Finding
    ) -> Finding:
        alternatives: Alternatives = self._once(
            ("discrete", index, shaking),
            lambda: Alternatives(self._reference.attempt, self._expected, index, shaking),
        )
        host = frameworks.to_host(got)
        wrong = alternatives.unexplained(host)
        if wrong.any():
            return replace(exact, wrong=wrong)
        if (repeated := alternatives.repeated(host)).any():
            raise Wrong(
                explain.repeated(self.structure.label(index), host, repeated),
                output=index,
                wrong_count=int(repeated.sum()),
            )
        return replace(exact, assessment=replace(exact.assessment, fault=None))

    def _refusal(
        self,
        index: int,
        got: Array,
        dtype: DType,
        finding: Finding,
        noise: Noise | None,
        place: explain.Place,
    ) -> Wrong:
        expected, (peak, _) = self._expected[index], self._extremes[index]
        label = self.structure.label(index) + place.words(index)
        if finding.assessment.fault is not Fault.ELEMENTS:
            message = explain.as_a_whole(label, finding.assessment, tuple(got.shape), dtype, noise)
            return Wrong(message, output=index)
        wrong = finding.wrong
        if wrong is None:
            wrong = mismatch.wrong_elements(got, expected, finding.tolerance)
        found = mismatch.describe(got, expected, finding.tolerance, wrong)
        found = replace(found, worst=place.index(index, found.worst))
        return Wrong(
            explain.wrong_elements(label, found, dtype, peak, noise)
            + self._cause(index, got, wrong),
            output=index,
            wrong_count=int(wrong.sum()),
            worst_index=found.worst,
            got=found.got.item(),
            expected=found.expected.item(),
        )

    def _cause(self, index: int, got: Array, wrong: dtypes.Host) -> str:
        return ties.explanation(self._reference, self._expected[index], index, got, wrong)

    def _shaking(self, dtype: DType) -> Shaking | None:
        """None where only integers are involved, so that nothing is rounded."""
        arguments, declared, plan = (
            self._reference.arguments,
            self._options.precision,
            self._reference.plan,
        )
        basis = dtype if dtypes.is_inexact(dtype) else arguments.widest_float
        if basis is None:
            return None
        if dtypes.is_float8(basis):
            # Nothing is computed in fp8: it is what a wider result is stored as.
            wider = [slot.dtype for slot in arguments.floats if not dtypes.is_float8(slot.dtype)]
            basis = min(wider, key=lambda kind: kind.itemsize, default=np.dtype("float32"))
        elif plan:
            # A float32 weight's gradient is no finer than the gradients that it is made from.
            basis = max(
                [basis, *(slot.dtype for slot in plan.dout)],
                key=lambda kind: precisions.of(kind).eps,
            )
        return Shaking(
            precisions.of(basis, declared),
            run=0,
            accumulates_narrow=bool(
                declared and declared.is_narrow and declared.name == dtype.name
            ),
            on_gpu=self._reference.kernel_device.location.startswith("cuda"),
        )

    def _plain_tolerance(self, dtype: DType, peak: float) -> Tolerance:
        """The part that needs no further run of the reference."""
        if self._options.has_tolerance:
            return Tolerance(self._options.rtol or 0.0, self._options.atol or 0.0)
        if not dtypes.is_inexact(dtype) or (shaking := self._shaking(dtype)) is None:
            return Tolerance()
        stored, precision = precisions.of(dtype), shaking.precision
        relative = 0.0 if dtypes.is_float8(dtype) else precision.roundings * precision.eps
        return Tolerance(relative, precisions.underflow_floor(dtype, peak), stored, precision)

    def _zeros_would_pass(self, index: int, dtype: DType, finding: Finding) -> bool:
        expected, (peak, _), shaking = (
            self._expected[index],
            self._extremes[index],
            self._shaking(dtype),
        )
        if peak == 0 or peak > finding.assessment.largest_allowed:
            return False
        zeros = compute.namespace(expected).zeros_like(expected)
        if assess(zeros, expected, finding.tolerance).fault is not None:
            return False
        if shaking is None or not dtypes.is_inexact(dtype):
            return True
        *_, level = self._noise(shaking).levels(index)
        noise = assess(
            zeros,
            expected,
            replace(self._plain_tolerance(dtype, 0), absolute=0.0, relative=0.0, level=level),
            in_full=True,
        )
        return peak > _FLOAT64_NOISE / shaking.precision.accumulator.eps * noise.largest_allowed

    def _require_finite(self, index: int, dtype: DType, label: str) -> None:
        peak, count = self._extremes[index]
        if self._options.allow_nonfinite:
            return
        if count:
            cause = (
                f"is inf or NaN at {count:,} of {compute.size(self._expected[index]):,} elements"
            )
        elif dtypes.is_inexact(dtype) and not np.isfinite(dtype.type(peak)):
            cause = f"reaches {peak:.3g}, which is {float(dtype.type(peak).real)} in {dtype}"
        else:
            return
        raise Unjudgeable(
            f"the reference for {label} {cause}, so this check cannot fail there; "
            "use inputs that keep it finite, or pass allow_nonfinite=True"
        )

    def _noise(self, shaking: Shaking) -> Noise:
        noise: Noise = self._once(
            shaking, lambda: Noise(self._reference.attempt, self._expected, shaking)
        )
        return noise

    def _once(self, key: object, make: Callable[[], Any]) -> Any:
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    def _free_memory(self) -> None:
        nbytes = sum(array.nbytes for array in self._expected if array is not None)
        if nbytes > _LARGEST_COPIED and nbytes > _SHARE_KEPT * (
            self._reference.device.free_bytes() or math.inf
        ):
            self._expected, self._kept = [], {}


def _detached(array: Array) -> Array:
    return array if array is None or array.nbytes > _LARGEST_COPIED else frameworks.clone(array)


def _extremes(array: Array) -> tuple[float, int]:
    """The largest finite magnitude, and how many elements are not finite."""
    if array is None or not compute.size(array):
        return 0.0, 0
    flat, xp = array.reshape(-1), compute.namespace(array)

    def look(span: slice) -> tuple[float, int]:
        piece = flat[span]
        return float(limits.sizes_of(piece).max()), compute.size(piece) - int(
            xp.isfinite(piece).sum()
        )

    peaks, counts = zip(*compute.in_pieces(look, flat), strict=True)
    return max(peaks), sum(counts)
