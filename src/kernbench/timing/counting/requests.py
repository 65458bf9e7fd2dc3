"""Asking callgrind to start, stop and dump, from inside the program that it runs.

A request is a sequence of instructions that does nothing on a real processor. It is kept here as
machine code, so that counting needs no compiler.
"""

from __future__ import annotations

import ctypes
import mmap
import platform
import struct
from collections.abc import Callable
from functools import cache, partial

DUMP, ZERO, TOGGLE_COLLECTING, START_SIMULATING, STOP_SIMULATING = (
    0x43540000 + number for number in (0, 1, 2, 4, 5)
)
# Each puts the request's address where Valgrind looks, rotates a register all the way round in
# four steps, gives the sign for a request, and returns.
_CODE = {
    "x86_64": bytes.fromhex("4889f8 31d2 48c1c703 48c1c70d 48c1c73d 48c1c733 4887db c3"),
    "aarch64": struct.pack(
        "<8I",
        *(0xAA0003E4, 0xD2800003, 0x93CC0D8C, 0x93CC358C),
        *(0x93CCCD8C, 0x93CCF58C, 0xAA0A014A, 0xD65F03C0),
    ),
}


def of(request: int) -> Callable[[], object]:
    return partial(_function()[0], (ctypes.c_size_t * 6)(request))


@cache
def _function() -> tuple[Callable[..., object], mmap.mmap]:
    page = mmap.mmap(-1, mmap.PAGESIZE, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    page.write(_CODE[platform.machine()])
    address = ctypes.addressof(ctypes.c_char.from_buffer(page))
    return ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(address), page
