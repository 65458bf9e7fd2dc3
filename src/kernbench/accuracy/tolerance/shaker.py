"""Giving each operation of a float64 reference the error that it could have in a kernel.

Errors depend on the value alone, so that equal values stay equal, as `x == x.max()` needs.
"""

from __future__ import annotations

import math
import random
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

from kernbench.accuracy.tolerance import rounding, rows, sums
from kernbench.accuracy.tolerance.operations import SUMS, Kind, Lineage, Operation
from kernbench.arrays import compute, dtypes, frameworks
from kernbench.arrays import precision as precisions
from kernbench.arrays.compute import Array
from kernbench.arrays.precision import Precision

# Maths libraries err by up to 4 ulp in float32 and float64, which is a rounding at 3 bits fewer.
_LIBRARY_BITS = 3
# In eps of the accumulator. cuDNN's recurrent cells measure 3 on an H100, and their tanh errs by
# up to 60 halfway to saturation.
_ROUNDINGS_OF_ONE, _GPU_ROUNDINGS_HALFWAY = 3, 6
# Tensor cores cut their sums off: by n / 45 eps of float32 on an H100, and by 2^-11 from fp8.
_CUT_PER_TERM, _FLOAT8_CUT = 2.0**-23 / 45, 2.0**-11
# An input that has more round numbers than this share was made of them on purpose.
_ROUND_SHARE = 1 / 16
_LOOKED_AT = 1024
_INHERITED = Lineage.NARROW | Lineage.FLOAT8 | Lineage.SUMMED | Lineage.STATISTIC


@dataclass(frozen=True)
class Shaking:
    """How one run of the reference is shaken."""

    precision: Precision
    run: int
    """Run 0 rounds as the hardware does. The others each round to a grid of their own."""
    keeps_inputs: bool = False
    extra_bits: int = 0
    """Makes every error this many bits larger."""
    breaks_ties: bool = False
    accumulates_narrow: bool = False
    on_gpu: bool = False
    """Whether the kernel runs on one. The reference need not."""


class Shaker:
    def __init__(self, shaking: Shaking) -> None:
        self.shaking = shaking
        self._random = random.Random(shaking.run)
        self._scale = 1.0 if shaking.run == 0 else 2 ** -self._random.uniform(0.02, 0.98)
        self._gain = 2.0**shaking.extra_bits
        self._eps = shaking.precision.accumulator.eps * self._gain
        self._shift: Array = None
        """What was last added to whole rows, such as minus their maximum."""
        self.is_plain_sum = True
        """Whether the reference has done no more than one sum or product, scaled and added to."""
        self.most_terms = 0.0
        self.adds_equal_terms = False
        self.saw_every_step = True

    def input(self, wide: Array, dtype: dtypes.DType) -> tuple[Array, Lineage]:
        """A kernel may scale or fold an input before it rounds, so inputs are shaken too."""
        shaking, lineage = self.shaking, Lineage.NONE
        if shaking.precision.is_declared or precisions.of(dtype).is_narrow:
            lineage = Lineage.NARROW | (Lineage.FLOAT8 if dtypes.is_float8(dtype) else lineage)
        if shaking.keeps_inputs or not compute.size(wide) or _has_round_numbers(wide, dtype):
            return compute.mapped(self._flushed, wide), lineage
        if shaking.breaks_ties:
            return self._shaken(self._flushed(wide), shaking.precision.accumulator, None), lineage
        held = self._held_to(lineage)
        return compute.mapped(lambda part: self._rounded(self._flushed(part), held), wide), lineage

    def results(self, operation: Operation, results: list[Array]) -> tuple[list[Array], Lineage]:
        """`results` are in float64 or complex128. One that needs no change comes back itself."""
        kind, lineage = operation.kind, reduce(or_, operation.lineages, Lineage.NONE) & _INHERITED
        if self.shaking.precision.is_declared:
            lineage |= Lineage.NARROW
        held = self._held_to(lineage)
        if kind is Kind.EXACT or not any(map(compute.size, results)):
            return results, lineage
        if kind in SUMS:
            self.is_plain_sum &= sums.is_plain(operation) and Lineage.SUMMED not in lineage
            return self._summed(operation, results, lineage), lineage | _tag(operation)
        if kind in (Kind.FUNCTION, Kind.OPAQUE) and self.only_moved(operation, results):
            return results, lineage | reduce(or_, operation.lineages, lineage) & Lineage.PRODUCT
        is_scaling = min(map(compute.size, operation.operands), default=1) == 1
        is_scaling |= len(operation.operands) < 2
        self.is_plain_sum &= kind is Kind.ADD or (
            kind in (Kind.MULTIPLY, Kind.DIVIDE) and is_scaling
        )
        # A quotient may come from a reciprocal, and so be inexact even where it need not be.
        can_be_exact = kind is not Kind.DIVIDE or is_scaling
        shaken = []
        for result in results:
            if compute.size(result):
                exact = _representable(result, held) if can_be_exact else None
                if exact is not None and (_subtracts_statistic(operation) or _may_fuse(operation)):
                    exact &= result != 0
                noise = self._noise(operation, result, held)
                result = self._flushed(result) if kind is Kind.EXP else result
                result = self._shaken(self._with(result, noise), held, exact, result)
            shaken.append(result)
        return shaken, lineage | _tag(operation)

    def only_moved(self, operation: Operation, results: list[Array]) -> bool:
        """Whether every value is still on the grid, as after indexing, sorting or a maximum."""
        held = self._held_to(reduce(or_, operation.lineages, Lineage.NONE))
        for some in (compute.spaced(r, _LOOKED_AT) for r in results if compute.size(r)):
            if compute.is_complex(some):
                return False
            kept = (self._rounded(some, held) == some) | (rounding.stored(some, held) == some)
            if not bool((kept | (some != some)).all()):
                return False
        return True

    def unseen(self, operands: list[Array], result: Array, lineage: Lineage) -> Array:
        """For a result that the reference worked out where its steps could not be followed."""
        self.saw_every_step = False
        operation = Operation(Kind.OPAQUE, operands, [lineage], lambda _: [])
        return self.results(operation, [result])[0][0]

    def _noise(self, operation: Operation, result: Array, held: Precision) -> Array | float | None:
        """The standard deviation of what it errs by before its result is rounded."""
        kind, operands = operation.kind, operation.operands
        if kind in (Kind.STATISTIC, Kind.OPAQUE):
            return sums.opaque_deviation(operands, result) * self._eps
        if kind is Kind.DIVIDE and Lineage.ONE_PLUS_EXP in reduce(
            or_, operation.lineages[-1:], Lineage.NONE
        ):
            return abs(result * operands[-1]) * (self._rounding_of_one(1.0, held) / 2)
        if kind is Kind.ADD and len(operands) > 1 and operands[0].shape != operands[1].shape:
            self._shift = operands[1]
        if kind is Kind.DIVIDE and self._shift is not None and Lineage.EXP in operation.lineages[0]:
            return self._error_of_shift(result)
        if _subtracts_statistic(operation) or _may_fuse(operation):
            noise = abs(operands[0]) * (self._eps / 2 * _subtracts_statistic(operation))
            return (
                noise + self._residue(operands[0], result, held) if _may_fuse(operation) else noise
            )
        if kind is Kind.GATED:
            return abs(operands[0]) * (self._rounding_of_one(1.0, held) / 2)
        if kind in (Kind.ACTIVATION, Kind.SIGMOID):
            size = float(abs(compute.spaced(result, _LOOKED_AT)).clip(0, 1).mean())
            noise = self._rounding_of_one(size, held)
            if kind is Kind.ACTIVATION and self.shaking.on_gpu:
                halfway = (4 * abs(result) * (1 - abs(result))).clip(0, 1)
                return noise + halfway * (_GPU_ROUNDINGS_HALFWAY * self._eps)
            return noise / (2 if kind is Kind.SIGMOID else 1)
        # Each part of a complex product errs by a rounding of the whole.
        return abs(result) * (held.eps * self._gain) if compute.is_complex(result) else None

    def _error_of_shift(self, result: Array) -> Array:
        """A softmax may be exp(x - logsumexp(x)), so that each row errs by a rounding of that."""
        shift, noise = self._shift, abs(result) * (rows.typical(self._shift) * self._eps)
        sizes = zip(reversed(shift.shape), reversed(result.shape), strict=False)
        if (
            shift.ndim > result.ndim
            or compute.is_complex(shift)
            or any(a not in (1, b) for a, b in sizes)
        ):
            return noise
        words = compute.as_float64(shift + 0.0).view(compute.namespace(shift).int64)
        return noise * rounding.scattered(words, self._random.getrandbits(62) | 1)

    def _residue(self, product: Array, result: Array, held: Precision) -> Array:
        """What a kernel is left with where two products cancel, having rounded them differently."""
        sizes = rows.finite(abs(product))
        cancels = (abs(result) <= sizes * (held.eps / 4)) & (sizes > 0)
        usual = math.sqrt(float(((sizes * cancels) ** 2).sum()) / max(1, int(cancels.sum())))
        eps = max(held.eps * self._gain / 2, 2**_LIBRARY_BITS * self._eps)
        return sizes.clip(usual, None) * cancels * eps

    def _rounding_of_one(self, size: float, held: Precision) -> float:
        """A narrow kernel may round that 1 in its own type, unless that would swamp its results."""
        return max(_ROUNDINGS_OF_ONE * self._eps, held.eps * self._gain * size / 2)

    def _summed(self, operation: Operation, results: list[Array], lineage: Lineage) -> list[Array]:
        held, shaken = self._held_to(lineage), []
        on_tensor_cores = self.shaking.on_gpu and operation.kind is not Kind.SUM
        on_tensor_cores &= Lineage.NARROW in lineage
        for index, (result, total) in enumerate(
            zip(results, operation.again(_magnitudes), strict=True)
        ):
            if not compute.size(result):
                shaken.append(result)
                continue
            terms, magnitudes = sums.count(operation, index), abs(total)
            self.most_terms = max(self.most_terms, terms)
            self.adds_equal_terms |= terms > sums.ANY_ORDER_TERMS and sums.has_equal_terms(
                operation
            )
            eps = self._eps
            if self.shaking.accumulates_narrow and Lineage.NARROW in lineage:
                # Sums of more terms than the type can count are meaningless.
                eps = held.eps * self._gain * min(1.0, math.sqrt(1024 / terms))
                noise = (
                    sums.deviation(
                        replace(operation, is_tree=True),
                        result,
                        magnitudes / math.sqrt(terms),
                        terms,
                    )
                    * eps
                )
            else:
                noise = sums.deviation(operation, result, magnitudes, terms) * eps
                noise = noise + sums.drift(operation, result, terms, eps, self.shaking.on_gpu)
            moved = result
            if on_tensor_cores:
                cut = _FLOAT8_CUT if Lineage.FLOAT8 in lineage else terms * _CUT_PER_TERM
                noise = noise + magnitudes * (cut * self._gain / math.sqrt(terms))
                moved = result * (1 - cut * self._random.uniform(0.5, 1.5))
            exact = _representable(result, held)
            if exact is not None:
                exact &= rounding.stored(magnitudes, held) == magnitudes
            shaken.append(self._shaken(self._with(moved, noise), held, exact, result))
        return shaken

    def _with(self, values: Array, noise: Array | float | None) -> Array:
        if noise is None or (self.shaking.breaks_ties and self.shaking.run == 0):
            return values
        if compute.is_complex(values):
            return self._with(values.real, noise) + 1j * self._with(values.imag, noise)
        xp, key = compute.namespace(values), self._random.getrandbits(62) | 1
        error = noise * compute.mapped(
            lambda part: rounding.scattered(compute.whole(part + 0.0).view(xp.int64), key), values
        )
        return values + xp.nan_to_num(error, nan=0.0, posinf=0.0, neginf=0.0)

    def _shaken(
        self, values: Array, held: Precision, exact: Array | None, original: Array = None
    ) -> Array:
        """Rounded, but for the elements that are `exact`: those are the `original`."""
        xp, result = compute.namespace(values), self._rounded(values, held)
        if self.shaking.breaks_ties and self.shaking.run:
            places = xp.ones_like(result.real, dtype=xp.int64).reshape(-1).cumsum(0)
            jitter = rounding.scattered(places, self._random.getrandbits(62) | 1)
            result = result * (1 + self._eps * jitter.reshape(result.shape))
        return result if exact is None else xp.where(exact, original, result)

    def _rounded(self, values: Array, held: Precision) -> Array:
        if compute.is_complex(values):
            return self._rounded(values.real, held) + 1j * self._rounded(values.imag, held)
        bits = held.mantissa_bits - self.shaking.extra_bits
        if held.is_declared and held == self.shaking.precision:
            # Hardware may cut off to a declared precision, which errs twice as much as rounding.
            bits -= 1
        elif not held.is_narrow and not (self.shaking.breaks_ties and self.shaking.run == 0):
            bits -= _LIBRARY_BITS
        return compute.mapped(
            lambda part: rounding.rounded(part, bits, held.least_exponent, self._scale), values
        )

    def _flushed(self, values: Array) -> Array:
        """GPUs and fast-math builds take subnormals for zero."""
        tiny = 2.0**self.shaking.precision.accumulator.least_exponent
        return values if self.shaking.run % 2 else compute.whole(values * ~(abs(values) < tiny))

    def _held_to(self, lineage: Lineage) -> Precision:
        precision = self.shaking.precision
        return (
            precision
            if Lineage.NARROW in lineage or precision.is_declared
            else precision.accumulator
        )


def _magnitudes(array: Array) -> Array:
    return abs(array) if compute.is_complex(array) else compute.mapped(abs, array)


def _representable(values: Array, held: Precision) -> Array | None:
    """Which values a kernel gets exactly, such as counts. None where hardly any are."""
    if compute.is_complex(values):
        return None
    # In float64 every value is representable, and only short ones tell of exact arithmetic.
    held = held if held.is_narrow else precisions.FLOAT32
    if compute.size(values) > _LOOKED_AT:
        some = compute.spaced(values, _LOOKED_AT)
        found = (rounding.stored(some, held) == some) & (some != 0)
        if int(found.sum()) <= _ROUND_SHARE * compute.size(some):
            return None
    return rounding.stored(values, held) == values


def _has_round_numbers(wide: Array, dtype: dtypes.DType) -> bool:
    """Such inputs are exact, so `x >= 0.5` has no excuse to differ from `x > 0.5`."""
    some = frameworks.to_host(compute.spaced(wide, _LOOKED_AT)).real
    # In narrow types most numbers are multiples of 1/64, so only whole ones count.
    scaled = some[some != 0] * (64 if dtype.itemsize > 2 else 1)
    is_round = (scaled == scaled.round()) & (abs(scaled) < 0.5 / precisions.of(dtype).eps)
    share = _ROUND_SHARE if dtype.itemsize > 2 else 1 - _ROUND_SHARE
    return bool(is_round.sum() > share * scaled.size)


def _subtracts_statistic(operation: Operation) -> bool:
    of_arrays = operation.kind is Kind.ADD and len(operation.operands) > 1
    return of_arrays and any(Lineage.STATISTIC in lineage for lineage in operation.lineages)


def _may_fuse(operation: Operation) -> bool:
    """Equal products need not cancel: a kernel may fuse one, or reach it by another road."""
    products = [lineage for lineage in operation.lineages if Lineage.PRODUCT in lineage]
    return operation.kind is Kind.ADD and len(products) > 1


def _tag(operation: Operation) -> Lineage:
    if operation.kind is Kind.MULTIPLY:
        return Lineage.PRODUCT
    if operation.kind is Kind.STATISTIC:
        return Lineage.STATISTIC
    if operation.kind in SUMS:
        return Lineage.SUMMED | (Lineage.STATISTIC if operation.kind is Kind.SUM else Lineage.NONE)
    if operation.kind is Kind.EXP:
        return Lineage.EXP
    is_lone_add = (
        operation.kind is Kind.ADD and sum(compute.size(o) > 1 for o in operation.operands) <= 1
    )
    if is_lone_add and any(Lineage.EXP in lineage for lineage in operation.lineages):
        return Lineage.ONE_PLUS_EXP
    return Lineage.NONE
