"""exp, sigmoid and tanh on SIMD vectors, within a few units in the last place."""

from __future__ import annotations

from kernbench.kernels.support.cpu.compiler import inline
from kernbench.kernels.support.cpu.lanes import Lanes, copysign, if_greater, low_bits_to_exponent

_LOG2_E = 1.4426950408889634
# ln 2 in two parts, the first so short that its product with an exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.1219444005469057e-4
# Adding this rounds to an integer n, and leaves the biased exponent of 2^n in the low bits.
_ROUNDER = 1.5 * 2**23 + 127


@inline
def at_least(x: Lanes, low: Lanes) -> Lanes:
    """NaN in `x` stays."""
    return if_greater(low, x, low, x)


@inline
def _reduce(x: Lanes) -> tuple[Lanes, Lanes]:
    """n + _ROUNDER and q, where exp(x) = 2^n (1 + q)."""
    rounded = x * _LOG2_E + _ROUNDER
    n = rounded - _ROUNDER
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    # A minimax fit of expm1(r) for |r| <= ln(2) / 2.
    tail = 0.0416672004 + r * (0.00836653828 + r * 0.00138825162)
    return rounded, r + r * r * (0.499999982 + r * (0.166665435 + r * tail))


@inline
def exp(x: Lanes) -> Lanes:
    rounded, q = _reduce(at_least(if_greater(x, 89.0, 89.0, x), -104.0))
    # 2^n in two factors, since n itself can be out of range where the result is not.
    n = rounded - _ROUNDER
    half = n * 0.5 + _ROUNDER
    first = low_bits_to_exponent(half)
    return (first * q + first) * low_bits_to_exponent(rounded - (half - _ROUNDER))


@inline
def exp_of_negative(x: Lanes) -> Lanes:
    """exp(x) for x <= 0. Results below the smallest normal number may become 0."""
    rounded, q = _reduce(at_least(x, -88.0))
    power = low_bits_to_exponent(rounded)
    return power * q + power


@inline
def sigmoid_and_rest(x: Lanes) -> tuple[Lanes, Lanes]:
    """sigmoid(x) and 1 - sigmoid(x), each accurate however small."""
    small = exp_of_negative(copysign(x, -1.0))
    total = 1.0 + small
    return if_greater(x, 0.0, 1.0, small) / total, if_greater(x, 0.0, small, 1.0) / total


@inline
def sigmoid(x: Lanes) -> Lanes:
    return sigmoid_and_rest(x)[0]


@inline
def tanh(x: Lanes) -> Lanes:
    # Through expm1, which keeps its relative accuracy near 0 where exp(x) - 1 does not.
    rounded, q = _reduce(at_least(copysign(x + x, -1.0), -40.0))
    power = low_bits_to_exponent(rounded)
    expm1 = power * q + (power - 1.0)
    return copysign(expm1 / (expm1 + 2.0), x)
