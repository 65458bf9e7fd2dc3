"""Long chains of tiny operations, forward and then backward from a gradient of ones.

They measure dispatch, so each comes as PyTorch autograd ("torch"), operation by operation
("numpy", "cupy"), replayed from a CUDA graph ("torch-graph") and fused ("numba", "cuda").
"""

from kernbench import Implementation
from kernbench.kernels.chains import shapes, torch_peers
from kernbench.kernels.support import torch_graph
from kernbench.kernels.support.fallback import suits_torch_in_halves_on_gpu
from kernbench.kernels.support.family import YARDSTICK, assemble

scale_chain = assemble(__name__, "scale_chain")
matmul_chain, mlp = (
    assemble(
        __name__,
        name,
        cpu_when=shapes.is_narrow,
        prefers_torch=suits_torch_in_halves_on_gpu,
        widened=["numpy"],
    )
    for name in ("matmul_chain", "mlp")
)

for _kernel in (scale_chain, matmul_chain, mlp):
    _replayed = Implementation(prepare=torch_graph.capture(getattr(torch_peers, _kernel.name)))
    _kernel.implementation("torch-graph", device="cuda", framework="torch", priority=YARDSTICK)(
        _replayed
    )
