"""exp, sigmoid and tanh on SIMD vectors, within a few units in the last place."""

from __future__ import annotations

from kernbench.kernels.support.cpu.compiler import inline
from kernbench.kernels.support.cpu.lanes import (
    Lanes,
    copysign,
    if_greater,
    low_bits_to_exponent,
)

_LOG2_E = 1.4426950408889634
# ln 2 in two parts, the first so short that its product with an exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.1219444005469057e-4
# Just under it, so that rounding x / ln 2 - 1/2 to the nearest rounds x / ln 2 down, and 0 to 0.
_HALF_LN2 = 0.3465735
# Adding this rounds to an integer n, and leaves the biased exponent of 2^n in the low bits.
_EXPONENT_BIAS = 1.5 * 2**23 + 127
# At these ends 2^n is 0 and infinity.
_LOWEST, _HIGHEST = -88.0, 89.0


@inline
def at_least(x: Lanes, low: Lanes) -> Lanes:
    """Raise `x` to `low`, keeping any NaN in `x`."""
    return if_greater(low, x, low, x)


@inline
def at_most(x: Lanes, high: Lanes) -> Lanes:
    return if_greater(x, high, high, x)


@inline
def exp_below_overflow(x: Lanes) -> Lanes:
    """Compute exp(x) as 2^n exp(r). Results below the smallest normal number become 0.

    Rounding n down makes 2^n overflow and underflow exactly where the result does.
    """
    x = at_least(x, _LOWEST)
    biased = (x - _HALF_LN2) * _LOG2_E + _EXPONENT_BIAS
    n = biased - _EXPONENT_BIAS
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    # A minimax fit of exp(r) from 0 to ln 2, within 8e-8.
    tail = 0.167554989 + r * (0.0390624814 + r * 0.0116694812)
    return low_bits_to_exponent(biased) * (1.0 + r * (1.00000596 + r * (0.499870807 + r * tail)))


@inline
def exp(x: Lanes) -> Lanes:
    return exp_below_overflow(at_most(x, _HIGHEST))


@inline
def sigmoid(x: Lanes) -> Lanes:
    return 1.0 / (1.0 + exp(0.0 - x))


@inline
def sigmoid_and_rest(x: Lanes) -> tuple[Lanes, Lanes]:
    """sigmoid(x) and 1 - sigmoid(x), each accurate however small."""
    small = exp_below_overflow(copysign(x, -1.0))
    total = 1.0 + small
    return if_greater(x, 0.0, 1.0, small) / total, if_greater(x, 0.0, small, 1.0) / total


@inline
def tanh(x: Lanes) -> Lanes:
    # A minimax ratio for 0 to 9. From there to 12 it rises just past 1.
    size = at_most(copysign(x, 1.0), 12.0)
    s = size * size
    above = 0.133839801 + s * (0.00349899614 + s * (2.06612658e-05 + s * 1.34198261e-08))
    below = 0.46717301 + s * (0.0258902069 + s * (0.000329103874 + s * 7.80473101e-07))
    return copysign(at_most((size + size * s * above) / (1.0 + s * below), 1.0), x)
