"""The stored types of packs.cuh, and how many values of each move in one instruction."""

from __future__ import annotations

from kernbench.kernels.support.arrays import Array, dtype_name

_TYPES = {"float32": "float", "float16": "__half", "bfloat16": "__nv_bfloat16"}

ALIGNMENT = 16
WIDEST = {"float": 4, "__half": 8, "__nv_bfloat16": 8}
PACKINGS = [(stored, width) for stored, widest in WIDEST.items() for width in (1, widest)]


def stored_type(array: Array) -> str:
    return _TYPES[dtype_name(array.dtype)]


def pack_width(*arrays: Array, row: int = 0) -> int:
    """The values per access: the widest if every array and `row` starts on 16 bytes, or else 1."""
    widest = WIDEST[stored_type(arrays[0])]
    return 1 if row % widest or any(a.data.ptr % ALIGNMENT for a in arrays) else widest
