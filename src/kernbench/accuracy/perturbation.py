"""Moving a reference's float inputs by a rounding error."""

from __future__ import annotations

import numpy as np

from kernbench.accuracy.reference import Reference, Variation, widened
from kernbench.arrays import chunks
from kernbench.arrays.dtypes import Host
from kernbench.tensors.slots import Slot
from kernbench.tensors.tracking import Role


def by_rounding(reference: Reference, eps: float, attempt: int, hold_round: bool) -> Variation:
    """Each x moves by one to two times `eps (|x| + median |x|)`."""
    # The first two tries mirror each other, so that one of them crosses any step nearby.
    rng = np.random.default_rng(max(attempt, 1))
    signed_eps = -eps if attempt == 0 else eps

    def perturb(slot: Slot, values: Host) -> Host:
        wide = widened(values)
        if slot.role is Role.CONSTANT or slot not in reference.floats:
            return wide
        flat = wide.reshape(-1).view(np.float64)
        typical = _typical_magnitude(reference.sample(slot))
        for span in chunks.spans(flat.size):
            x = flat[span]
            noise = rng.random(x.size, np.float32) * 2 - 1
            noise += np.copysign(1, noise)
            size = np.abs(x)
            # Capped, so that zeros stay zeros and nothing changes sign.
            step = np.minimum(size + typical, size / (4 * eps)) * signed_eps * noise
            movable = np.isfinite(x) & ~_is_round(x, slot) if hold_round else np.isfinite(x)
            np.add(x, step, out=x, where=movable)
        return wide

    return perturb


def has_round_numbers(reference: Reference) -> bool:
    """Such inputs are exact, so `x >= 0.5` has no excuse to differ from `x > 0.5`."""
    samples = ((slot, reference.sample(slot)) for slot in reference.floats)
    return any(np.count_nonzero(_is_round(x, s) & (x != 0)) > x.size / 16 for s, x in samples)


def _is_round(x: Host, slot: Slot) -> Host:
    """A multiple of 1/64; in half types, where most numbers are that, a whole number."""
    scaled = x * (64 if slot.dtype.itemsize > 2 else 1)
    is_round: Host = scaled == np.rint(scaled)
    return is_round


def _typical_magnitude(sample: Host) -> float:
    """The median magnitude, held down where masks of 1e9 and the like fill most of the array."""
    sizes = np.abs(sample)
    sizes = np.sort(sizes[np.isfinite(sizes) & (sizes > 0)])
    return float(min(sizes[sizes.size // 2], 8 * sizes[sizes.size // 10])) if sizes.size else 0.0
