"""A GRU and an LSTM over a ragged batch of sequences whose inputs are already projected."""

from kernbench.kernels.support.arrays import FLOAT32_AND_HALVES, Array
from kernbench.kernels.support.fallback import suits_torch_in_halves_on_gpu
from kernbench.kernels.support.family import ARRAY_LIBRARIES, assemble


def _flops(x: Array, weight: Array, *_: object, **__: object) -> float:
    return 2.0 * len(x) * len(weight) * int(weight.shape[1])


gru, lstm = (
    assemble(
        __name__,
        name,
        flops=_flops,
        cpu_dtypes=FLOAT32_AND_HALVES,
        prefers_torch=suits_torch_in_halves_on_gpu,
        widened=ARRAY_LIBRARIES,
    )
    for name in ("gru", "lstm")
)
