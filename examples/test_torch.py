"""A PyTorch kernel, in float32 and bfloat16."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")


def layer_norm(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def torch_layer_norm(x):
    return torch.nn.functional.layer_norm(x, x.shape[-1:])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_layer_norm(kernbench, tensors, dtype):
    x = tensors.using("torch").normal((64, 1024), dtype=dtype)
    kernbench(torch_layer_norm, x, reference=layer_norm)
