"""Half-precision results as a whole. Each element may be off by several roundings; not all may."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from kernbench.accuracy.slack import Slack
from kernbench.arrays import chunks
from kernbench.arrays import precision as precisions
from kernbench.arrays.dtypes import DType, Host
from kernbench.arrays.precision import Precision

_FEWEST_ELEMENTS = 256


def applies(precision: Precision, size: int) -> bool:
    is_half = precision.eps > precision.accumulator_eps
    return is_half and precision.is_storage and size >= _FEWEST_ELEMENTS


def allowed_total(
    index: int, got: Host, expected: Host, dtype: DType, total: float, slack: Callable[[], Slack]
) -> float:
    """The sum of errors that rounding explains. `slack` is asked only if `total` needs it."""
    eps, flushable = precisions.of(dtype, None).eps, precisions.underflow_floor(dtype, np.inf)
    allowed = got.size * flushable * eps
    for span in chunks.spans(got.size):
        sizes = np.nan_to_num(np.abs(chunks.take(expected, span)), posinf=0)
        flushed = (chunks.take(got, span) == 0) & (sizes < flushable)
        # A factor shared by all, such as a row's normaliser, brings its own roundings.
        allowed += 1.25 * eps * float(sizes.sum()) + float(sizes[flushed].sum())
    if total <= allowed:
        return allowed
    found = slack()
    found.raise_until_movement_is_known()
    if not found.knows_own_error:
        return np.inf
    return max(allowed, 5 * found.total_own_error[index], 0.2 * found.total_movement[index])
