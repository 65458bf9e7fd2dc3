"""Launching cells.cu."""

from __future__ import annotations

from typing import Any

from kernbench.kernels.cells import peers, shapes
from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.cuda.code import on_cuda
from kernbench.kernels.support.cuda.packs import PACKINGS, pack_width, stored_type
from kernbench.kernels.support.cuda.source import Launches, Source, ceil_div

_THREADS = 256
_FILLS_THE_CARD = 1 << 19
"""Below this many elements the time is one thread's latency, so each takes a single one."""
_KERNELS = [
    *(f"lstm<{{}}, {past}, {peepholes}>" for past in (0, 1) for peepholes in (0, 1)),
    *("gru_reset<{}>", "gru_update<{}, 0>", "gru_update<{}, 1>"),
]


def _width(widest: int) -> int:
    """Half of the widest pack, since a thread has several in flight and much to compute."""
    return ceil_div(widest, 2)


SOURCE = Source(
    __file__,
    "cells.cu",
    (
        kernel.format(f"{stored}, {_width(width)}")
        for kernel in _KERNELS
        for stored, width in PACKINGS
    ),
)


def _launch(kernel: str, *arrays: Array) -> Launches:
    d, given = arrays[-1].size, [array for array in arrays if array is not None]
    width = _width(pack_width(*given, row=d)) if d >= _FILLS_THE_CARD else 1
    kernel = kernel.format(f"{stored_type(arrays[0])}, {width}")
    return SOURCE.launch(kernel, ceil_div(d, _THREADS * width), _THREADS, *arrays, d)


def _lstm(gates: Array, c_prev: Array, wp: Array, into: Any) -> Launches:
    kernel = f"lstm<{{}}, {c_prev is not None:d}, {wp is not None:d}>"
    return _launch(kernel, gates, c_prev, wp, *into)


@on_cuda(shapes.lstm_ctht, peers.lstm_ctht, in_place=True)
def lstm_ctht(
    gates: Array, c_prev: Array, wp: Array = None, *, use_peephole: bool = False, into: Any
) -> Launches:
    return _lstm(gates, c_prev, wp if use_peephole else None, into)


@on_cuda(shapes.lstm_c1h1, peers.lstm_c1h1)
def lstm_c1h1(gates: Array, wp: Array = None, *, use_peephole: bool = False, into: Any) -> Launches:
    return _lstm(gates, None, wp if use_peephole else None, into)


@on_cuda(shapes.gru_h1, peers.gru_h1)
def gru_h1(gates: Array, *, into: Array) -> Launches:
    return _launch("gru_update<{}, 0>", gates, None, into)


@on_cuda(shapes.gru_ht_part1, peers.gru_ht_part1, in_place=True)
def gru_ht_part1(gates: Array, h_prev: Array, *, into: Array) -> Launches:
    return _launch("gru_reset<{}>", gates, h_prev, into)


@on_cuda(shapes.gru_ht_part2, peers.gru_ht_part2, in_place=True)
def gru_ht_part2(gates: Array, h_prev: Array, *, into: Array) -> Launches:
    return _launch("gru_update<{}, 1>", gates, h_prev, into)
