"""The peers that join the catalogue's races at the full level, since compiling takes seconds."""

import copy
from functools import cache, partial

import torch

import kernbench as kb
from kernbench.kernels.resnet import torch_peers as resnet
from kernbench.kernels.support.family import YARDSTICK

# The compiler would unroll their thousands of steps. On a GPU they have a graph as a peer.
CHAINS = ("scale_chain", "matmul_chain", "mlp")


def compiled(function):
    """Whole, so that it raises where it would quietly run eagerly."""
    return torch.compile(function, dynamic=False, fullgraph=True)


def with_compiled_step(eager):
    """A recurrent layer's loop stays in Python, around one compiled step for each batch size."""
    layers, step = copy.copy(eager.__self__), f"{eager.__name__}_step"
    vars(layers)[step] = compiled(getattr(layers, step))
    return getattr(layers, eager.__name__)


def compiled_resnet(eager):
    return partial(eager, forward=compiled(resnet.forward))


def afresh(compiler, eager, *args, **kwargs):
    """Without a reset, torch.compile stops compiling a function after eight sizes."""
    torch.compiler.reset()
    return compiler(eager)


def relu(x, *, into):
    return torch.clamp_min(x, 0, out=into)


def relu_grad(out, dout, *, into):
    return torch.ops.aten.threshold_backward.grad_input(dout, out, 0, grad_input=into)


@cache
def add(inputs_are_finite):
    special = {"gru": with_compiled_step, "lstm": with_compiled_step, "resnet50": compiled_resnet}
    for name in kb.kernels.__all__:
        kernel = getattr(kb.kernels, name)
        if isinstance(kernel, kb.Kernel) and name not in CHAINS:
            eager = kernel.implementations("cpu")["torch"].fn
            prepare = partial(afresh, special.get(name, compiled), eager)
            offer(name, "torch-compile", kb.Implementation(prepare=prepare))
    # What torch.relu and its gradient run. They pass NaN on, where the catalogue's give 0.
    if inputs_are_finite:
        for name, function in (("relu", relu), ("vrelu", relu), ("relu_grad", relu_grad)):
            offer(name, "torch-relu", function)


def offer(kernel, name, implementation):
    add_to = getattr(kb.kernels, kernel).implementation
    add_to(name, framework="torch", priority=YARDSTICK)(implementation)
