"""Launching gru.cu."""

from __future__ import annotations

from kernbench.kernels.recurrent import peers, shapes
from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.cuda.offsets import on_device
from kernbench.kernels.support.cuda.source import Source, ceil_div, pack_width
from kernbench.kernels.support.guard import on_cuda
from kernbench.kernels.support.offsets import Offsets

WIDEST_FRAME = 4096
"""Three floats for each unit must fit the 48 KB of shared memory that every card gives a block."""

_HELD_FRAMES = (32, 64, 96, 128)
_TYPES = {4: "float", 2: "__half"}
SOURCE = Source(
    __file__,
    "gru.cu",
    [f"weights_in_registers<{name}, {frame}>" for name in _TYPES.values() for frame in _HELD_FRAMES]
    + [f"any_frame<{name}>" for name in _TYPES.values()],
)


@on_cuda(shapes.gru, peers.gru, dtypes=shapes.DTYPES)
def gru(
    x: Array,
    weight: Array,
    bias: Array = None,
    h0: Array = None,
    *,
    offsets: Offsets,
    is_reverse: bool = False,
    origin_mode: bool = False,
    into: Array,
) -> None:
    if not into.size:
        return
    frame, name, bounds = len(weight), _TYPES[x.itemsize], on_device(offsets)
    sequences = len(bounds) - 1
    arguments = (x, weight, bias, h0, bounds, into, len(x), bool(is_reverse), bool(origin_mode))
    if frame in _HELD_FRAMES and pack_width(weight) == 4:
        SOURCE.launch(f"weights_in_registers<{name}, {frame}>", sequences, 2 * frame, *arguments)
    else:
        padded = 32 * ceil_div(frame, 32)
        threads = min(padded, 1024)
        SOURCE.launch(
            f"any_frame<{name}>", sequences, threads, *arguments, frame, shared=12 * padded
        )
