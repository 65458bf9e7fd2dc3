"""Which cache an array fits in, and how far ahead it is worth fetching from there."""

from __future__ import annotations

from kernbench.kernels.support.cpu.compiler import inline

BEYOND_CORE = 1 << 18
"""So many elements would not stay in a core's own cache."""
BEYOND_CACHE = 1 << 22
"""So many would not stay in the cache that the cores share."""
NEARBY = 256
"""How far to prefetch from the shared cache, where a whole page is slower than no hint at all."""
NEXT_PAGE = 1024
"""How far to prefetch from memory. The hardware fetches ahead by itself, but only within a page."""
_WAYS, _WAY_SIZE = 8, 1024
"""The first-level cache holds at least 8 lines that are a multiple of 1024 elements apart."""


@inline
def lookahead(touched: int) -> int:
    """How far to prefetch in a pass over `touched` elements, or 0 where hints only get in the way.

    They do so below 256K, in a core's own cache. Between 1M and 16M the data may be in the shared
    cache or in memory, as other cores leave it, and no one distance suits both.
    """
    if touched >= 4 * BEYOND_CACHE:
        return NEXT_PAGE
    return NEARBY if BEYOND_CORE <= touched <= BEYOND_CACHE // 4 else 0


@inline
def rows_without_conflict(width: int) -> int:
    """How many rows can be read side by side before they push each other out of the cache."""
    lowest_bit = (width | _WAY_SIZE) & -(width | _WAY_SIZE)
    return _WAYS * _WAY_SIZE // lowest_bit
