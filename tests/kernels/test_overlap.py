"""The catalogue's test for overlap, against NumPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernbench.kernels.support import overlap

MEMORY = np.zeros((6, 8), "float32")
VIEWS = st.tuples(st.slices(6), st.slices(8)).map(MEMORY.__getitem__)
RUNS = st.tuples(st.integers(0, 12), st.integers(0, 12)).map(lambda ends: range(*ends))


@given(VIEWS, VIEWS)
def test_views_overlap_where_their_bounds_do(output, x):
    assert overlap.is_possible(output, x) == np.may_share_memory(output, x)
    assert not overlap.is_possible(x, x)


@given(st.lists(RUNS, max_size=3), st.lists(RUNS, min_size=1, max_size=3), st.booleans())
def test_only_an_input_may_coincide_with_an_output(read, written, in_place):
    expected = any(
        set(own) & set(other)
        for index, own in enumerate(written)
        for other in written[:index] + [run for run in read if not (in_place and run == own)]
    )
    arrays = ([MEMORY.ravel()[run.start : run.stop] for run in runs] for runs in (read, written))
    assert overlap.among(*arrays, in_place) == expected


def test_views_on_each_device(device):
    memory = device.xp.zeros(16, "float32")
    pairs = [(memory[:8], memory[8:]), (memory[:9], memory[8:]), (memory[8::-1], memory[:1])]
    assert [overlap.is_possible(*pair) for pair in pairs] == [False, True, True]


def test_arrays_of_jax_are_taken_to_overlap():
    jnp = pytest.importorskip("jax.numpy")
    assert overlap.is_possible(jnp.zeros(4), jnp.ones(4))


def test_tensors_of_one_storage_or_of_another_framework_may_overlap():
    x = pytest.importorskip("torch").zeros(16)
    others = x[8:], x.numpy(), x.clone()
    assert [overlap.is_possible(other, x[:8]) for other in others] == [True, True, False]
