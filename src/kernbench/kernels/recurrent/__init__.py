"""A GRU and an LSTM over a ragged batch of sequences whose inputs are already projected."""

from kernbench.kernels.recurrent.cuda import WIDEST_FRAME
from kernbench.kernels.recurrent.shapes import DTYPES
from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.family import assemble


def _flops(x: Array, weight: Array, *_: object, **__: object) -> float:
    return 2.0 * len(x) * len(weight) * int(weight.shape[1])


def _suits_cuda(x: Array, weight: Array, *_: object, **__: object) -> bool:
    return len(weight) <= WIDEST_FRAME


gru = assemble(
    __name__, "gru", flops=_flops, dtypes=DTYPES, prefers_torch=None, cuda_when=_suits_cuda
)
lstm = assemble(__name__, "lstm", flops=_flops, dtypes=DTYPES, prefers_torch=None)
