"""A NumPy kernel. It runs on CUDA too, because NumPy's functions accept CuPy's arrays."""

import numpy as np
import pytest


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def softmax_with_one_temporary(x):
    e = x - x.max(-1, keepdims=True)
    np.exp(e, out=e)
    e *= 1 / e.sum(-1, keepdims=True)
    return e


@pytest.mark.parametrize("n", [1000, 8192])
def test_softmax(kernbench, tensors, n):
    x = tensors.uniform((64, n), -2, 2)
    kernbench({"numpy": softmax, "lean": softmax_with_one_temporary}, x, reference=softmax)


def test_softmax_backward(kerncheck, tensors):
    def backward(x, dy):
        y = softmax(x)
        return y * (dy - (y * dy).sum(-1, keepdims=True))

    kerncheck.grad(backward, tensors.normal((4, 50)), tensors.normal((4, 50)), reference=softmax)
