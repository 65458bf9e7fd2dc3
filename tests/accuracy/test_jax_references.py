"""JAX functions, as references and as kernels."""

from dataclasses import dataclass

import numpy as np
import pytest

import kernbench as kb

jax = pytest.importorskip("jax")
jnp = jax.numpy


@pytest.fixture
def j(tensors, device):
    if device.kind != "cpu" and jax.default_backend() == "cpu":
        pytest.skip("this JAX has no GPU")
    with jax.default_matmul_precision("highest"):
        yield tensors.using("jax")


def block(x, w):
    hidden = jax.nn.gelu(x @ w).astype(jnp.float32)
    return jax.nn.softmax(hidden).astype(x.dtype) @ w.T


def recurrence(x, w):
    return jax.lax.scan(lambda h, _: (jnp.tanh(h @ w), None), x, length=4)[0]


def branching(x, w):
    return jnp.tanh(x) @ w if x[0, 0] > 0 else x @ w


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    "formula", [block, jax.jit(block), recurrence, branching], ids=["plain", "jit", "scan", "if"]
)
@pytest.mark.slow
def test_a_function_is_its_own_reference(kerncheck, refused, j, formula, dtype):
    x, w = j.normal((32, 64), dtype=dtype), j.normal((64, 64), std=0.1, dtype=dtype)
    kerncheck(formula, x, w, reference=formula)
    factor = 1.001 if dtype == "float32" else 1.03
    refused(lambda x, w: formula(x, w) * factor, x, w, reference=formula)
    assert not jax.config.jax_enable_x64


def test_the_reference_runs_in_float64_for_numpy_arguments_too(kerncheck, tensors, j):
    x = tensors.using("numpy").normal(1000, dtype="float64")
    assert kerncheck(np.tanh, x, reference=jnp.tanh).error < 1e-14


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.slow
def test_passes(kerncheck, refused, j, dtype):
    @jax.custom_vjp
    def forgetful(x):
        return jax.nn.softmax(x)

    forgetful.defvjp(lambda x: (jax.nn.softmax(x),) * 2, lambda y, dy: (y * dy,))
    x, w = j.normal((32, 64), dtype=dtype), j.normal((64, 64), std=0.1, dtype=dtype)
    result = kerncheck(block, x, w, reference=block, passes=("backward", "full"))
    assert [gradient.shape for gradient in result["backward"].output] == [x.shape, w.shape]
    kerncheck(forgetful, x, reference=jax.nn.softmax, passes="forward")
    refused(forgetful, x, reference=jax.nn.softmax, passes="backward", saying="gradient for x")


@jax.tree_util.register_pytree_node_class
class Layer:
    def __init__(self, w):
        self.w = w

    def tree_flatten(self):
        return (self.w,), None

    @classmethod
    def tree_unflatten(cls, _, children):
        return cls(*children)


def test_arrays_in_a_pytree_are_drawn_again(kerncheck, refused, j):
    layer, reference = Layer(j.normal(50)), lambda layer: Layer(jnp.exp(layer.w))
    kerncheck(reference, layer, reference=reference)
    kept = reference(layer)
    refused(lambda _: kept, layer, reference=reference, saying="cached")


@dataclass
class Fields:
    y: object


class Attributes:
    def __init__(self, y):
        self.y = y


@pytest.mark.parametrize("container", [Fields, Attributes, Layer, lambda y: {"a": [y]}])
def test_a_result_in_any_container_is_waited_for(j, container):
    slow, results = jax.jit(lambda x: jnp.linalg.matrix_power(x, 15)), []

    def kernel(x):
        assert all(earlier.is_ready() for earlier in results)
        results[:] = [slow(x)]
        return container(results[0])

    assert kb.bench(kernel, j.normal((300, 300), std=0.05), reference=None, repeat=5, warmup=2).time


@pytest.mark.kernbench(devices=["cuda"])
def test_the_tf32_default_is_the_references_own(kerncheck, refused, j):
    a, b = j.normal((512, 512)), j.normal((512, 512))

    def highest(a, b):
        return jnp.matmul(a, b, precision="highest")

    with jax.default_matmul_precision("default"):
        refused(jnp.matmul, a, b, reference=highest, saying="pass precision='tf32'")
        [row] = kb.engine.result.rows_of(kb.bench(jnp.matmul, a, b, reference=jnp.matmul))[0]
    assert row.environment["tf32"]["jax"]
    assert any("as under TF32" in warning for warning in row.record.warnings)
    kerncheck(jnp.matmul, a, b, reference=jnp.matmul)


def decayed(x, reverse=False):
    return jax.lax.scan(lambda h, a: (0.9 * h + a,) * 2, 0 * x[0], x, reverse=reverse)[1]


@pytest.mark.parametrize(
    "fn",
    [
        jax.checkpoint(jax.nn.softmax),
        lambda x: jax.lax.map(jax.nn.softmax, x),
        lambda x: jax.lax.cond(x.sum() > 0, jax.nn.softmax, lambda x: jax.nn.softmax(-x), x),
        lambda x: decayed(x, reverse=True),
    ],
)
@pytest.mark.slow
def test_the_steps_inside_loops_and_branches_are_followed(kerncheck, refused, j, fn):
    x, reference = j.normal((8, 64), dtype="bfloat16"), kb.Implementation(fn, "jax")
    kerncheck(jax.jit(fn), x, reference=reference)
    refused(jax.jit(lambda x: fn(1.1 * x)), x, reference=reference)
