"""A Triton kernel. `tl.dot` multiplies float32 in TF32, so the test says that this is intended."""

import numpy as np
import pytest

pytest.importorskip("torch")
triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")


@triton.jit
def matmul_tile(a, b, c, n, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    inner = tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, n, TILE):
        left = tl.load(a + rows * n + k + inner[None, :])
        total += tl.dot(left, tl.load(b + (k + inner[:, None]) * n + columns))
    tl.store(c + rows * n + columns, total)


def matmul(a, b, c):
    n = len(a)
    matmul_tile[n // 64, n // 64](a, b, c, n, TILE=64)


@pytest.mark.kernbench(devices=["cuda"])
def test_matmul(kernbench, tensors):
    n, make = 512, tensors.using("torch")
    a, b, c = make.normal((n, n)), make.normal((n, n)), make.empty((n, n))
    kernbench(matmul, a, b, c, reference=np.matmul, precision="tf32", flops=2 * n**3)
