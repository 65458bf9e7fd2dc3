"""A JAX kernel. kernbench waits for its lazy results, so the test need not."""

import numpy as np
import pytest

jax = pytest.importorskip("jax")


def gelu(x):
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def test_gelu(kernbench, tensors):
    x = tensors.using("jax").normal(100_000)
    kernbench(jax.jit(jax.nn.gelu), x, reference=gelu)
