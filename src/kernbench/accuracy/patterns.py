"""Recognising the shape of a mistake."""

from __future__ import annotations

import numpy as np

from kernbench.accuracy.compare import Mismatch, largest_finite
from kernbench.accuracy.reference import widened
from kernbench.arrays import chunks, dtypes, precision
from kernbench.arrays.dtypes import DType, Host
from kernbench.tensors import markers

_EXAMINED = 4096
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


def in_values(got: Host, expected: Host, found: Mismatch, dtype: DType) -> str | None:
    """What the wrong values have in common."""
    at = _some_true(found.wrong.reshape(-1))
    seen = got.flat[at]
    fillings = [markers.poison(got.dtype, turn) for turn in range(3)]
    if dtypes.is_inexact(got.dtype):
        fillings.append(markers.repeated_byte(got.dtype, 0xFF))
    if got.dtype.kind != "b" and any(seen.tobytes() == f.tobytes() * seen.size for f in fillings):
        return "never written"
    if got.dtype.kind == "b":
        return None
    if not dtypes.is_inexact(got.dtype):
        return _in_integers(seen, expected.flat[at])
    seen, meant = widened(seen), expected.flat[at]
    if np.isnan(seen).all():
        return "NaN, as when an output is read before it is written, or an input past its end"
    if (seen == 0).all():
        return "zero where the reference is not"
    if seen.size > 2 and (seen == seen[0]).all() and not (meant == meant[0]).all():
        return "one constant"
    if (
        got.ndim == 2
        and got.shape == got.shape[::-1]
        and np.allclose(seen, expected.T.flat[at], 1e-3, 0)
    ):
        return "transposed"
    return _in_arithmetic(seen, meant, largest_finite(expected), dtype)


def _in_integers(seen: Host, meant: Host) -> str | None:
    for kind in (np.float64, np.float32):
        if np.array_equal(seen.astype(kind), meant.astype(kind)):
            return f"as if the integers had passed through {kind.__name__}"
    return None


def _in_arithmetic(seen: Host, meant: Host, peak: float, dtype: DType) -> str | None:
    ratio, offset = (seen / meant).real, (seen - meant).real
    scale, shift = np.median(ratio), np.median(offset)
    if seen.size > 2 and scale and np.median(np.abs(ratio - scale)) < 0.02 * abs(scale - 1):
        n = 1 / abs(scale - 1)
        divisor = f", 1 part in {n:,.0f} (a divisor off by one?)" if n > 1.5 else ""
        return f"too {'large' if abs(scale) > 1 else 'small'} by a factor of {scale:.7g}{divisor}"
    if seen.size > 2 and np.median(np.abs(offset - shift)) < 0.02 * abs(shift):
        return f"off by a constant {shift:.7g}"
    size = float(np.abs(seen - meant).max()) / (peak or 1)
    for name, kinds in (("float32", "float32"), ("tf32", "float16 or TF32"), ("bf16", "bfloat16")):
        coarser = precision.intended(name)
        if precision.of(dtype, None).eps < coarser.eps and coarser.eps / 32 < size < coarser.eps:
            rounding = f"{kinds} rounding (only if the kernel uses it, pass precision={name!r})"
            if lean := _lean(seen - meant, meant):
                return f"{lean}, as from a wrong divisor or constant; also the size of {rounding}"
            return f"the size of {rounding}"
    return None


def _lean(error: Host, meant: Host) -> str | None:
    """Errors of rounding to nearest do not follow the values; those of a wrong scale do."""
    along, power = np.vdot(meant, error).real, np.vdot(meant, meant).real
    if error.size < 100 or not along**2 > 0.1 * power * np.vdot(error, error).real:
        return None
    return f"too {'large' if along > 0 else 'small'} by 1 part in {power / abs(along):,.0f} overall"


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


def _some_true(mask: Host) -> Host:
    found: list[Host] = []
    for span in chunks.spans(mask.size):
        found.append(span.start + np.flatnonzero(mask[span]))
        if sum(map(len, found)) >= _EXAMINED:
            break
    return np.concatenate(found)[:_EXAMINED]
