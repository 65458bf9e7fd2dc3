"""The built-in kernels: each a NumPy reference, tuned CPU and CUDA code, and library peers."""

from kernbench.kernels.cells import gru_h1, gru_ht_part1, gru_ht_part2, lstm_c1h1, lstm_ctht
from kernbench.kernels.chains import matmul_chain, mlp, scale_chain
from kernbench.kernels.elementwise import (
    relu,
    relu_grad,
    vadd,
    vaddbias,
    vaddrelu,
    vexp,
    videntity,
    vmul,
    vrelu,
    vscal,
    vsigmoid,
    vsquare,
    vsub,
    vtanh,
)
from kernbench.kernels.normalization import softmax
from kernbench.kernels.pooling import seqpool
from kernbench.kernels.products import matmul
from kernbench.kernels.recurrent import gru, lstm
from kernbench.kernels.reductions import hmax, hsum
from kernbench.kernels.resnet import resnet50, resnet50_weights

__all__ = [
    "gru",
    "gru_h1",
    "gru_ht_part1",
    "gru_ht_part2",
    "hmax",
    "hsum",
    "lstm",
    "lstm_c1h1",
    "lstm_ctht",
    "matmul",
    "matmul_chain",
    "mlp",
    "relu",
    "relu_grad",
    "resnet50",
    "resnet50_weights",
    "scale_chain",
    "seqpool",
    "softmax",
    "vadd",
    "vaddbias",
    "vaddrelu",
    "vexp",
    "videntity",
    "vmul",
    "vrelu",
    "vscal",
    "vsigmoid",
    "vsquare",
    "vsub",
    "vtanh",
]
