"""JAX references in the forms in which people have them."""

import warnings
from itertools import product

import numpy as np
import pytest

import kernbench as kb

jax = pytest.importorskip("jax")
jnp, lax = jax.numpy, jax.lax

SHOWN = kb.CheckWarning, FutureWarning
GAINS = {"float32": 1.0002, "bfloat16": 1.02}
WEIGHTS = np.random.default_rng(0).normal(0, 0.2, (32, 32)).astype("float32")
SEGMENTS = np.arange(24, dtype="int32") * 7 % 5


def float32_carry(x):
    step = lambda total, row: (total * 0.7 + row, total + row)  # noqa: E731
    return lax.scan(step, jnp.zeros(32, jnp.float32), x)[1].astype(x.dtype)


def closed_over_weights(x):
    return lax.dot(x.astype(jnp.float32), jnp.asarray(WEIGHTS)).astype(x.dtype)


def int32_indices(x):
    start = jnp.argmax(jnp.asarray(SEGMENTS)).astype(jnp.int32)
    return jnp.sin(lax.dynamic_slice(x, (start, jnp.int32(0)), (16, 32))[SEGMENTS])


def sharded(x):
    rows = jax.sharding.PartitionSpec("rows")
    mesh = jax.sharding.Mesh(jax.devices()[:1], ("rows",))
    body = lambda part: part * lax.psum(jnp.cos(part.astype(jnp.float32)), "rows")  # noqa: E731
    return jax.shard_map(body, mesh=mesh, in_specs=rows, out_specs=rows)(x).astype(x.dtype)


def segments(x):
    return jax.ops.segment_sum(x.astype(jnp.float32), SEGMENTS, 5).astype(x.dtype)


def scattered(x):
    return jnp.zeros((5, 32), jnp.float32).at[SEGMENTS].max(jnp.exp(x)).astype(x.dtype)


@jax.custom_vjp
def own_gradient(x):
    return jnp.sin(x)


own_gradient.defvjp(lambda x: (jnp.sin(x), x), lambda x, dy: (dy * jnp.cos(x),))


def looping(x):
    step = lambda state: (state[0] + 1, jnp.sin(state[1]) + x)  # noqa: E731
    start = jnp.int32(0), jnp.zeros(x.shape, jnp.float32)
    return lax.while_loop(lambda state: state[0] < 3, step, start)[1].astype(x.dtype)


def called_back(x):
    return jax.pure_callback(np.sin, jax.ShapeDtypeStruct(x.shape, x.dtype), x)


def seeded(x):
    return x * jax.random.uniform(jax.random.key(3), x.shape, x.dtype, 1, 2)


def seeded_mask(x):
    return jnp.where(jax.random.bernoulli(jax.random.PRNGKey(3), 0.7, x.shape), x / 0.7, 0)


def bits(x):
    whole = jnp.int32 if x.dtype == jnp.float32 else jnp.int16
    return lax.bitcast_convert_type(lax.bitcast_convert_type(x, whole) & -2, x.dtype)


FORWARD = [looping, called_back, bits]
BOTH = [float32_carry, closed_over_weights, int32_indices, sharded, segments, scattered]
BOTH += [own_gradient, seeded, seeded_mask]


def cases():
    for formula, which, dtype in product(FORWARD + BOTH, ("forward", "backward"), GAINS):
        is_quick = formula is segments and (which, dtype) == ("forward", "float32")
        if which == "forward" or formula in BOTH:
            yield pytest.param(formula, which, dtype, marks=() if is_quick else pytest.mark.slow)


@pytest.mark.kernbench(devices=["cpu"])
@pytest.mark.parametrize(("formula", "which", "dtype"), list(cases()))
def test_a_form(kerncheck, refused, tensors, formula, which, dtype):
    x = tensors.using("jax").normal((24, 32), dtype=dtype)
    options = {"reference": formula, "passes": (which,), "stress": False}
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = kerncheck(jax.jit(formula), x, **options)
    doubts = [str(each.message) for each in caught if each.category in SHOWN]
    assert ["pure_callback" in each for each in doubts] == [True] * (formula is called_back)
    if dtype == "float32" and which == "forward" and formula not in (called_back, bits):
        assert result.error > 0, "the reference ran in float32"
    wrong = jax.jit(lambda x: (formula(x).astype("float32") * GAINS[dtype]).astype(dtype))
    refused(wrong, x, **options)
