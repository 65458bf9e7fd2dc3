"""Launching elementwise.cu."""

from __future__ import annotations

import numpy as np

from kernbench.kernels.elementwise import peers, shapes
from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.cuda.code import CudaCode, on_cuda
from kernbench.kernels.support.cuda.packs import PACKINGS, pack_width, stored_type
from kernbench.kernels.support.cuda.source import Launches, Source, ceil_div
from kernbench.kernels.support.guard import Function

_THREADS = 256
"""With fewer, a vector that fits the cache waits for its blocks to start."""
_FORMULAS = (
    "Multiply", "Add", "Subtract", "AddRelu", "Scale", "AddBias", "Relu", "ReluGrad",
    "Identity", "Square", "Exp", "Sigmoid", "Tanh",
)  # fmt: skip
SOURCE = Source(
    __file__,
    "elementwise.cu",
    (f"map<{name}, {stored}, {width}>" for name in _FORMULAS for stored, width in PACKINGS),
)


def _map(formula: str, x: Array, y: Array, a: float, out: Array) -> Launches:
    width = pack_width(x, y, out)
    blocks = ceil_div(out.size, _THREADS * width)
    kernel = f"map<{formula}, {stored_type(x)}, {width}>"
    return SOURCE.launch(kernel, blocks, _THREADS, x, y, np.float32(a), out, out.size)


def _binary(formula: str, general: Function) -> CudaCode:
    @on_cuda(shapes.binary, general, in_place=True)
    def binary(x: Array, y: Array, *, into: Array) -> Launches:
        return _map(formula, x, y, 0, into)

    return binary


def _with_scalar(formula: str, general: Function) -> CudaCode:
    @on_cuda(shapes.with_scalar, general, in_place=True)
    def with_scalar(x: Array, *, a: float, into: Array) -> Launches:
        return _map(formula, x, x, a, into)

    return with_scalar


def _unary(formula: str, general: Function) -> CudaCode:
    @on_cuda(shapes.unary, general, in_place=True)
    def unary(x: Array, *, into: Array) -> Launches:
        return _map(formula, x, x, 0, into)

    return unary


vmul = _binary("Multiply", peers.vmul)
vadd = _binary("Add", peers.vadd)
vsub = _binary("Subtract", peers.vsub)
vaddrelu = _binary("AddRelu", peers.vaddrelu)
vscal = _with_scalar("Scale", peers.vscal)
vaddbias = _with_scalar("AddBias", peers.vaddbias)
relu = vrelu = _unary("Relu", peers.relu)
videntity = _unary("Identity", peers.videntity)
vsquare = _unary("Square", peers.vsquare)
vexp = _unary("Exp", peers.vexp)
vsigmoid = _unary("Sigmoid", peers.vsigmoid)
vtanh = _unary("Tanh", peers.vtanh)


@on_cuda(shapes.relu_grad, peers.relu_grad, in_place=True)
def relu_grad(out: Array, dout: Array, *, into: Array) -> Launches:
    return _map("ReluGrad", out, dout, 0, into)
