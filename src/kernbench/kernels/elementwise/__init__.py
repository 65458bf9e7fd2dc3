"""Kernels that map each element on its own. `into` may be one of the inputs."""

from kernbench.kernels.support.fallback import (
    suits_torch_in_halves_on_gpu,
    suits_torch_unless_numpy_has,
)
from kernbench.kernels.support.family import assemble

vmul = assemble(__name__, "vmul")
vadd = assemble(__name__, "vadd")
vsub = assemble(__name__, "vsub")
vaddrelu = assemble(__name__, "vaddrelu")
vscal = assemble(__name__, "vscal")
vaddbias = assemble(__name__, "vaddbias")
vrelu = assemble(__name__, "vrelu")
videntity = assemble(__name__, "videntity", prefers_torch=suits_torch_in_halves_on_gpu)
vsquare = assemble(__name__, "vsquare")
vexp = assemble(__name__, "vexp", prefers_torch=suits_torch_unless_numpy_has("exp"))
vsigmoid = assemble(__name__, "vsigmoid")
vtanh = assemble(__name__, "vtanh", prefers_torch=suits_torch_unless_numpy_has("tanh"))
relu = assemble(__name__, "relu")
relu_grad = assemble(__name__, "relu_grad")
