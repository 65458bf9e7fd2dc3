"""The elements of a stress draw that inf or NaN leaves without one right value."""

from __future__ import annotations

from kernbench.accuracy import limits
from kernbench.accuracy.evidence import Evidence
from kernbench.accuracy.tolerance import rows
from kernbench.accuracy.tolerance.shaker import Shaking
from kernbench.arrays import compute, frameworks
from kernbench.arrays import precision as precisions
from kernbench.arrays.compute import Array
from kernbench.tensors.variations import NAN

# Times an input's largest value, these stand in for the planted ones.
_STAND_INS = (4.0, -3.0, 0.1)


def floats(evidence: Evidence, index: int, got: Array) -> Array:
    """True for each element of a float output at which what the kernel gave may be right."""
    meant, seen = evidence.expected[index], rows.inexact(got)
    xp, stress = compute.namespace(seen), evidence.reference.arguments.stress
    assert stress is not None
    is_lost, is_nan, is_inf = ~xp.isfinite(seen), meant != meant, xp.isinf(meant)
    if stress.kind != "nonfinite":
        # At the end of the dtype's range, a kernel may give inf or NaN, or saturate.
        stored = precisions.of(frameworks.dtype_of(got))
        top = stored.largest * (1 - stored.eps)
        # Beside a result that all but overflows, a partial result may do so.
        is_near = rows.grid(abs(meant) > top / 2).any(1)[:, None] & rows.grid(is_lost)
        return (
            is_nan
            | is_inf
            | is_near.reshape(meant.shape)
            | ((abs(meant) > top) & (abs(seen) >= top))
        )
    # A compensated sum makes NaN of any inf. Nothing else may of -inf, which masks use.
    spoilt = is_inf & (seen != seen)
    is_summed = bool(spoilt.any()) and _has_sums(evidence, index)
    free = (is_lost & is_nan) | (spoilt & ((meant.real > 0) | is_summed))
    if stress.variation is not NAN:
        # inf - inf and 0 * inf have no one answer, nor has the rest of a row that holds one.
        in_spoilt_row = is_lost & is_nan.any(-1)[..., None] if meant.ndim > 1 else is_nan
        return free | is_nan | in_spoilt_row | (is_inf & (got.itemsize == 1))
    if evidence.reference.plan or (is_nan & ~is_lost).any():
        depends = depends_on_planted(evidence, index)
        # A reference spreads NaN by 0 * NaN, where a kernel may skip the product.
        free = free | (is_nan & ~depends)
        # Nothing says which way a branch goes at NaN, on the way back.
        free = free | (depends & ~is_nan & bool(evidence.reference.plan))
    return free


def depends_on_planted(evidence: Evidence, index: int) -> Array:
    """True for each element that changes when finite values stand in for those that are not."""
    reference, meant = evidence.reference, evidence.expected[index]

    def find() -> Array:
        results = []
        for share in _STAND_INS:
            parts = {s: _stood_in(reference.values(s), share) for s in reference.arguments.floats}
            found = reference.on(parts).attempt()
            if found is None or tuple(found[index].shape) != tuple(meant.shape):
                return meant != meant
            results.append(rows.inexact(found[index]))
        slack, last = limits.NUDGE * rows.typical(results[-1]), results.pop()
        return ~((abs(results[0] - last) <= slack) & (abs(results[1] - last) <= slack))

    return evidence.once(("depends", index), find)


def _has_sums(evidence: Evidence, index: int) -> bool:
    runs = evidence.shaken(Shaking(precisions.FLOAT32))
    return any(runs.shaker and runs.shaker.most_terms > 2 for _ in runs.noises(index, 1))


def _stood_in(array: Array, share: float) -> Array:
    wide = compute.widened(compute.computable(array))
    if not compute.size(wide):
        return wide
    xp = compute.namespace(wide)
    return compute.whole(xp.where(xp.isfinite(wide), wide, share * float(rows.sizes(wide).max())))
