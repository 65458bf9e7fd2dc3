"""Launching gru.cu and lstm.cu."""

from __future__ import annotations

from typing import Any

from kernbench.kernels.recurrent import peers, shapes
from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.cuda.code import on_cuda
from kernbench.kernels.support.cuda.offsets import on_device
from kernbench.kernels.support.cuda.packs import WIDEST, pack_width, stored_type
from kernbench.kernels.support.cuda.source import Launches, Source, ceil_div, most_shared_bytes
from kernbench.kernels.support.offsets import Offsets

_WIDEST_FRAME = 1024
"""A block has at most this many threads, one for each unit."""

_HELD_FRAMES = (32, 64, 96, 128)
_KERNELS = [
    *(f"held_weights<{stored}, {frame}>" for stored in WIDEST for frame in _HELD_FRAMES),
    *(f"any_frame<{stored}>" for stored in WIDEST),
]
GRU, LSTM = (Source(__file__, name, _KERNELS) for name in ("gru.cu", "lstm.cu"))


def _is_narrow(x: Array, weight: Array, *_: object, **__: object) -> bool:
    return len(weight) <= _WIDEST_FRAME


@on_cuda(shapes.gru, peers.gru, when=_is_narrow)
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
) -> Launches:
    others = (bias, h0, into, bool(origin_mode))
    return _walk(GRU, x, weight, others, offsets, is_reverse, shared_weights=0)


@on_cuda(shapes.lstm, peers.lstm, when=_is_narrow)
def lstm(
    x: Array,
    weight: Array,
    bias: Array = None,
    h0: Array = None,
    c0: Array = None,
    *,
    offsets: Offsets,
    is_reverse: bool = False,
    into: Any,
) -> Launches:
    others = (bias, h0, c0, *into)
    return _walk(LSTM, x, weight, others, offsets, is_reverse, shared_weights=len(weight) ** 2)


def _walk(
    source: Source,
    x: Array,
    weight: Array,
    others: tuple[Any, ...],
    offsets: Offsets,
    is_reverse: bool,
    shared_weights: int,
) -> Launches:
    if not x.size:
        return []
    frame, stored, bounds = len(weight), stored_type(x), on_device(offsets)
    sequences, arguments = len(bounds) - 1, (x, weight, *others, bounds, len(x), bool(is_reverse))
    has_room = 4 * (shared_weights + 2 * frame) <= most_shared_bytes(x.device.id)
    if frame in _HELD_FRAMES and pack_width(weight) > 1 and has_room:
        kernel = f"held_weights<{stored}, {frame}>"
        return source.launch(kernel, sequences, 2 * frame, *arguments, shared=4 * shared_weights)
    padded = 32 * ceil_div(frame, 32)
    kernel = f"any_frame<{stored}>"
    return source.launch(kernel, sequences, padded, *arguments, frame, shared=8 * padded)
