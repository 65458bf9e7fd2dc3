"""The matrix product. Tuned code takes few rows; other shapes go to the BLAS library."""

from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.fallback import suits_torch_in_halves_on_gpu
from kernbench.kernels.support.family import assemble

_FEW_ROWS = 4


def _flops(a: Array, b: Array) -> float:
    return 2.0 * len(a) * len(b) * int(b.shape[1])


def _suits_cpu(a: Array, b: Array) -> bool:
    return len(a) <= _FEW_ROWS or _flops(a, b) <= 1 << 14


matmul = assemble(
    __name__,
    "matmul",
    flops=_flops,
    cpu_when=_suits_cpu,
    prefers_torch=suits_torch_in_halves_on_gpu,
    widened=["numpy"],
)
