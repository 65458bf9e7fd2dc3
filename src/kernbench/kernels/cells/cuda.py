"""Launching cells.cu."""

from __future__ import annotations

from typing import Any

from kernbench.kernels.cells import peers, shapes
from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.cuda.source import Source, ceil_div
from kernbench.kernels.support.guard import on_cuda

_THREADS = 256
SOURCE = Source(__file__, "cells.cu", ("lstm", "gru_update", "gru_reset"))


def _launch(kernel: str, *arrays: Array) -> None:
    d = arrays[-1].size
    SOURCE.launch(kernel, ceil_div(d, _THREADS), _THREADS, *arrays, d)


@on_cuda(shapes.lstm_ctht, peers.lstm_ctht, in_place=True)
def lstm_ctht(
    gates: Array, c_prev: Array, wp: Array = None, *, use_peephole: bool = False, into: Any
) -> None:
    _launch("lstm", gates, c_prev, wp if use_peephole else None, *into)


@on_cuda(shapes.lstm_c1h1, peers.lstm_c1h1)
def lstm_c1h1(gates: Array, wp: Array = None, *, use_peephole: bool = False, into: Any) -> None:
    _launch("lstm", gates, None, wp if use_peephole else None, *into)


@on_cuda(shapes.gru_h1, peers.gru_h1)
def gru_h1(gates: Array, *, into: Array) -> None:
    _launch("gru_update", gates, None, into)


@on_cuda(shapes.gru_ht_part1, peers.gru_ht_part1, in_place=True)
def gru_ht_part1(gates: Array, h_prev: Array, *, into: Array) -> None:
    _launch("gru_reset", gates, h_prev, into)


@on_cuda(shapes.gru_ht_part2, peers.gru_ht_part2, in_place=True)
def gru_ht_part2(gates: Array, h_prev: Array, *, into: Array) -> None:
    _launch("gru_update", gates, h_prev, into)
