"""Recognising the shape of a mistake."""

from __future__ import annotations

import numpy as np

from kernbench.accuracy.evidence import Evidence
from kernbench.accuracy.messages.mismatch import Mismatch, pick
from kernbench.arrays import compute, dtypes
from kernbench.arrays.dtypes import Host
from kernbench.tensors import markers

_NEARLY_ALL = 0.9


def in_positions(wrong: Host) -> str | None:
    """Where the wrong elements lie, if they lie in order."""
    if wrong.size < 2:
        return None
    if wrong.all():
        return "every element"
    if wrong.ndim > 1:
        rows = wrong.reshape(-1, wrong.shape[-1])
        for counts, length, unit in (
            (np.count_nonzero(rows, axis=0), len(rows), "of each row"),
            (np.count_nonzero(rows, axis=1), rows.shape[1], "row(s)"),
        ):
            hit = counts > 0
            # A few wrong values can fall within tolerance by luck.
            if length > 1 and counts[hit].mean() > 0.75 * length and (run := _describe_run(hit)):
                return f"{run} {unit}"
    if np.count_nonzero(wrong) > _NEARLY_ALL * wrong.size:
        return "nearly every element"
    if run := _describe_run(wrong.reshape(-1)):
        return f"{run} element(s)"
    counts = np.count_nonzero(wrong.reshape(-1, wrong.shape[-1]), axis=1)
    hit = np.count_nonzero(counts)
    # Errors this dense would leave no row alone if they fell by chance.
    if counts.sum() >= 8 * hit and hit <= _NEARLY_ALL * len(counts):
        return f"only in {hit:,} of {len(counts):,} rows, as from a wrong value that a row shares"
    return None


def in_values(found: Mismatch, evidence: Evidence, index: int) -> str | None:
    """What the wrong values have in common."""
    seen, meant, kind = found.seen, found.meant, found.seen.dtype
    if kind.kind == "b":
        return None
    fillings = [markers.poison(kind, turn) for turn in range(3)]
    # In bfloat16 and fp8, all ones is also the NaN that arithmetic gives.
    if kind.kind in "fc":
        fillings.append(markers.repeated_byte(kind, 0xFF))
    if any(seen.tobytes() == filling.tobytes() * seen.size for filling in fillings):
        return "never written"
    reference, shape = evidence.reference, found.wrong.shape
    for slot in (
        slot for slot in reference.arguments.inputs if slot.shape == shape == evidence.shapes[index]
    ):
        if seen.size > 2 and np.array_equal(pick(reference.values(slot), found.at), seen):
            return f"the values of {slot.label}, unchanged"
    if not dtypes.is_inexact(kind):
        return _in_integers(seen, meant)
    seen = compute.widened(seen)
    if np.isnan(seen).all():
        return (
            "NaN, as from 0 / 0 or inf - inf, or from memory never written or past an input's end"
        )
    if (seen == 0).all():
        return "zero where the reference is not"
    if seen.size > 2 and (seen == seen[0]).all() and not (meant == meant[0]).all():
        return "one constant"
    if np.allclose(seen, -meant, 0.02, 0):
        return "the sign is reversed (if either sign is right, pass canonical=)"
    if len(shape) == 2 and shape[0] == shape[1]:
        across = found.at % shape[0] * shape[0] + found.at // shape[0]
        if np.allclose(seen, pick(evidence.expected[index], across), 1e-3, 0):
            return "transposed"
    return _systematic(seen, meant) or _by_column(seen - meant, found.at, shape)


def is_one_sided(found: Mismatch) -> bool:
    signs = np.sign((compute.widened(found.seen) - found.meant).real)
    return bool(signs.size >= 8 and abs(signs.mean()) > 0.75)


def keeps_to_a_place(wrong: Host) -> bool:
    return in_positions(wrong) not in (None, "every element", "nearly every element")


def _in_integers(seen: Host, meant: Host) -> str | None:
    for kind in (np.float64, np.float32):
        if np.array_equal(seen.astype(kind), meant.astype(kind)):
            return f"as if the integers had passed through {kind.__name__}"
    return None


def _systematic(seen: Host, meant: Host) -> str | None:
    ratio, offset = (seen / meant).real, (seen - meant).real
    scale, shift = np.median(ratio), np.median(offset)
    if seen.size > 2 and scale and np.median(np.abs(ratio - scale)) < 0.02 * abs(scale - 1):
        n = 1 / abs(scale - 1)
        divisor = f", 1 part in {n:,.0f} (a divisor off by one?)" if n > 1.5 else ""
        return f"too {'large' if abs(scale) > 1 else 'small'} by a factor of {scale:.7g}{divisor}"
    if seen.size > 2 and np.median(np.abs(offset - shift)) < 0.02 * abs(shift):
        return f"off by a constant {shift:.7g}"
    return None


def _by_column(errors: Host, at: Host, shape: tuple[int, ...]) -> str | None:
    if len(shape) < 2:
        return None
    _, first, column = np.unique(at % shape[-1], return_index=True, return_inverse=True)
    rest = np.linalg.norm(errors - errors[first][column])
    is_shared = len(at) >= max(32, 4 * len(first)) and rest < 0.1 * np.linalg.norm(errors)
    return "off by the same amount all down each column (a wrong bias?)" if is_shared else None


def lean(found: Mismatch) -> str | None:
    """A scale that the errors follow. Those of rounding to nearest have none."""
    error, meant = compute.widened(found.seen) - found.meant, found.meant
    along, power = np.vdot(meant, error).real, np.vdot(meant, meant).real
    if error.size < 100 or not along**2 > 0.1 * power * np.vdot(error, error).real:
        return None
    if power < 1.5 * abs(along):
        return None
    size = f"too {'large' if along > 0 else 'small'} by 1 part in {power / abs(along):,.0f}"
    return f"{size} overall, as from a wrong divisor or constant"


def _describe_run(hit: Host) -> str | None:
    """'the last 3', 'the first 8' or 'every 4th', for a mask with some True in it."""
    count = int(np.count_nonzero(hit))
    first, last = int(hit.argmax()), hit.size - 1 - int(hit[::-1].argmax())
    if count >= _NEARLY_ALL * (last - first + 1):
        if last - first + 1 == hit.size:
            return None
        if last == hit.size - 1:
            return f"the last {hit.size - first}"
        return f"the first {last + 1}" if first == 0 else None
    step = int(hit[first + 1 :].argmax()) + 1
    if count > 2 and count == len(range(first, hit.size, step)) and hit[first::step].all():
        return f"from index {first}, one in every {step}"
    return None
