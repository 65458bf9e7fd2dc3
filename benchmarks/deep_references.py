"""What a check costs where the reference is deep, beside one run of that reference in float64.

python benchmarks/deep_references.py cpu | cuda

Each case is its own reference. The cases for a GPU need transformers and torchvision.
"""

import copy
import sys
from statistics import median
from time import perf_counter

import numpy as np
import torch

import kernbench as kb

ROUNDS = 3


def gated_linear_attention(q, k, v, gates):
    state, found = q.new_zeros(*q[:, 0].shape, v.shape[-1]), []
    for t in range(q.shape[1]):
        state = state * gates[:, t, ..., None] + k[:, t, ..., None] * v[:, t, :, None]
        found.append((q[:, t, ..., None] * state).sum(-2))
    return torch.stack(found, 1)


def loop_in_torch(xs, w):
    state = xs[0]
    for x in xs[1:]:
        state = torch.tanh(state @ w + x)
    return state


def loop_in_numpy(xs, w):
    state = xs[0]
    for x in xs[1:]:
        state = np.tanh(state @ w + x)
    return state


class Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids):
        return self.model(ids, use_cache=False).logits


def llama(layers, width):
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": width, "intermediate_size": width * 11 // 4}
    config = LlamaConfig(num_hidden_layers=layers, num_attention_heads=width // 64, **sizes)
    return Logits(LlamaForCausalLM(config)).to(torch.bfloat16).eval()


def cases_on_cpu(tensors):
    for name, fn in (("torch", loop_in_torch), ("numpy", loop_in_numpy)):
        own = tensors.using(name)
        arrays = own.normal((401, 16, 64)), own.normal((64, 64), std=0.1)
        yield f"400 steps in {name}", fn, arrays


def cases_on_gpu(tensors):
    from torchvision.models import resnet50

    qkv = [tensors.normal((2, 256, 4, 64)) for _ in "qkv"]
    gates = tensors.uniform((2, 256, 4, 64), 0.8, 1)
    yield "gated linear attention", gated_linear_attention, (*qkv, gates)
    with torch.device("cuda"):
        models = llama(8, 2048), resnet50().eval(), torch.nn.LSTM(256, 256, 2)
    yield "Llama", models[0], [tensors.integers((1, 1024), 0, 32000)]
    yield "ResNet-50", models[1], [tensors.normal((8, 3, 224, 224))]
    yield "LSTM", models[2], [tensors.normal((128, 16, 256))]


def with_gain(fn, gain):
    def scaled(y):
        return (y.float() * gain).to(y.dtype) if torch.is_tensor(y) else y * y.dtype.type(gain)

    return lambda *arrays: torch.utils._pytree.tree_map(scaled, fn(*arrays))


def refuse(kernel, fn, arrays):
    try:
        kb.check(kernel, *arrays, reference=fn, stress=False)
    except kb.AccuracyError:
        return
    raise AssertionError("a wrong kernel has passed")


def seconds(device, work):
    """The median of some rounds, and the time of one before them, which may load code."""
    taken = []
    for _ in range(1 + ROUNDS):
        start = perf_counter()
        work()
        device.synchronize()
        taken.append(perf_counter() - start)
    return median(taken[1:]), taken[0]


def measure(device, name, fn, arrays):
    wide = copy.deepcopy(fn).double() if isinstance(fn, torch.nn.Module) else fn
    doubles = [a.astype(float) if isinstance(a, np.ndarray) else a for a in arrays]
    doubles = [a.double() if torch.is_tensor(a) and a.is_floating_point() else a for a in doubles]
    with torch.no_grad():
        one, _ = seconds(device, lambda: wide(*doubles))
    check, first = seconds(device, lambda: kb.check(fn, *arrays, reference=fn, stress=False))
    print(
        f"{name}: a float64 run {one * 1e3:.1f} ms; a check {check:.2f} s, or {check / one:.0f} "
        f"runs (at first {first:.2f} s); resolution "
        f"{kb.check(fn, *arrays, reference=fn, stress=False).resolution}"
    )
    took, _ = seconds(device, lambda: refuse(with_gain(fn, 1.03), fn, arrays))
    refuse(with_gain(fn, 1.01), fn, arrays)
    print(f"  refusing a gain of 3%: {took:.2f} s; one of 1% is refused too", flush=True)


def main():
    torch.manual_seed(0)
    tensors = kb.Tensors.on(sys.argv[1]).using("torch")
    cases = cases_on_cpu if tensors.device.kind == "cpu" else cases_on_gpu
    for case in cases(tensors):
        measure(tensors.device, *case)


if __name__ == "__main__":
    main()
