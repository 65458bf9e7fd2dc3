"""Passes over host arrays in pieces, so that temporaries stay small and in cache."""

from __future__ import annotations

import zlib
from collections.abc import Iterator

import numpy as np

from kernbench.arrays.dtypes import Host

CHUNK = 1 << 15


def spans(size: int, start: int = 0) -> Iterator[slice]:
    return (slice(begin, min(begin + CHUNK, size)) for begin in range(start, size, CHUNK))


def take(array: Host, span: slice) -> Host:
    """Those elements, in row-major order."""
    return array.reshape(-1)[span] if array.flags.c_contiguous else array.flat[span]


def pick(array: Host, positions: Host) -> Host:
    """The elements at those row-major positions."""
    picked: Host = (array.reshape(-1) if array.flags.c_contiguous else array.flat)[positions]
    return picked


def sample(array: Host, count: int = 4096) -> Host:
    """Up to `count` elements from all over the array, the same ones every time."""
    if array.size <= count:
        return array.reshape(-1)
    return pick(array, np.random.default_rng(0).integers(0, array.size, count))


def same_bits(first: Host, second: Host) -> bool:
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        return False
    return all(take(first, s).tobytes() == take(second, s).tobytes() for s in spans(first.size))


def checksum(array: Host) -> int:
    total = 0
    for span in spans(array.size):
        total = zlib.crc32(take(array, span).view(np.uint8).data, total)
    return total
