"""Steering where a kernel's own allocations on the host will land.

malloc hands a kernel the blocks that it freed last time, so a temporary would keep one alignment
for the life of its process. This relies on malloc's habits; with others it only shuffles the heap.
"""

from __future__ import annotations

import random
from typing import Any

import numpy as np

PAGE = 4096
_SMALL_BLOCKS = 32
# How many temporaries of an array's size a kernel is taken to have at one time.
_TEMPORARIES = 3
_MALLOC_ALIGNMENT = 16
# Larger blocks are mapped afresh for every call, always at the same place in a page.
_LARGEST_ON_THE_HEAP = 32 << 20

Blocks = list[np.ndarray[Any, Any]]


def small_ballast(rng: random.Random) -> Blocks:
    return [_block(int(2 ** rng.uniform(6, 16))) for _ in range(_SMALL_BLOCKS)]


def ballast_for(nbytes: int, rng: random.Random) -> Blocks:
    """Allocate blocks that, while kept, move new ones of `nbytes` to a random place in a page."""
    offset = rng.randrange(0, PAGE, _MALLOC_ALIGNMENT)
    if not 0 < nbytes < _LARGEST_ON_THE_HEAP:
        return []
    plugs = [_block(nbytes) for _ in range(_TEMPORARIES)]
    spacer = _block(nbytes + (offset - plugs[-1].ctypes.data) % PAGE)
    # The last of these stays, or malloc would give the others' pages back after every call.
    *_, fence = (_block(nbytes) for _ in range(_TEMPORARIES + 1))
    return [*plugs, spacer, fence]


def _block(nbytes: int) -> np.ndarray[Any, Any]:
    return np.empty(nbytes, np.uint8)
