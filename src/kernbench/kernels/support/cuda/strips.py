"""Cutting a matrix into strips of columns, each of which one block sums from top to bottom."""

from __future__ import annotations

from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.cuda.packs import pack_width
from kernbench.kernels.support.cuda.source import ceil_div

THREADS = 256
"""As STRIP_THREADS in common.cuh."""

ACROSS = {1: (8, 32), 4: (2, 4, 8, 32), 8: (2, 4, 8, 32)}
"""Threads across a strip, by values per access. The narrowest reads one 32-byte sector a row.

A matrix of one column has one thread across.
"""

_ENOUGH_BLOCKS = 128


def choose_strips(matrix: Array, depth: int, repeats: int) -> tuple[int, int, int]:
    """The layout and the number of strips, when each strip is `repeats` blocks of `depth` rows.

    The widest strips read memory best, unless they leave threads or much of the card idle.
    """
    columns = matrix.shape[1]
    if columns == 1:
        return 1, 1, 1
    width = pack_width(matrix, row=columns)
    across, *wider = ACROSS[width]
    for candidate in wider:
        blocks = repeats * ceil_div(columns, width * candidate)
        if width * candidate <= columns and (
            blocks >= _ENOUGH_BLOCKS or depth * candidate <= THREADS
        ):
            across = candidate
    return width, across, ceil_div(columns, width * across)
