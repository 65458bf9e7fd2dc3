"""What the benchmark modules share."""

from importlib.util import find_spec
from itertools import accumulate

import pytest


@pytest.fixture(scope="session", autouse=True)
def _further_peers(pytestconfig):
    if pytestconfig.getoption("--kernbench-level") == "full" and find_spec("torch"):
        import further_peers

        further_peers.add(inputs_are_finite=not pytestconfig.getoption("--kernbench-stress"))


@pytest.fixture
def race_vectors(kernbench, tensors, case):
    """Race an elementwise kernel. It writes a buffer, so that no row times an allocation."""

    def race(kernel, inputs=1, in_place=False, **params):
        vectors = [tensors.uniform(case.n, -20, 20, dtype=case.dtype) for _ in range(inputs)]
        into = vectors[-1] if in_place else tensors.empty(case.n, dtype=case.dtype)
        kernbench(kernel, *vectors, kwargs={**params, "into": into})

    return race


@pytest.fixture
def race_cell(kernbench, tensors, case):
    """Race a recurrent cell whose inputs are these multiples of the state's length."""

    def race(kernel, *multiples, outputs=1, **params):
        inputs = [tensors.uniform(count * case.d, -2, 2, dtype=case.dtype) for count in multiples]
        into = tuple(tensors.empty(case.d, dtype=case.dtype) for _ in range(outputs))
        kernbench(kernel, *inputs, kwargs={**params, "into": into if outputs > 1 else into[0]})

    return race


@pytest.fixture
def race_sequences(kernbench, tensors, case):
    """Race a recurrent layer over a batch."""
    frame, dtype = case.frame, case.dtype
    # Ragged, three sequences of up to 5 steps have the offsets 0, 4, 9, 12.
    shorter = (1, 0, 2) if case.ragged else (0,)
    lengths = [max(case.steps - shorter[s % len(shorter)], 0) for s in range(case.sequences)]
    offsets = (0, *accumulate(lengths))

    def race(kernel, gates, outputs):
        x = tensors.uniform((offsets[-1], gates * frame), dtype=dtype)
        # Small signed weights: saturated gates would hide a wrong layout.
        weight = tensors.uniform((frame, gates * frame), -(frame**-0.5), frame**-0.5, dtype=dtype)
        into = tuple(tensors.empty((offsets[-1], frame), dtype=dtype) for _ in range(outputs))
        params = {"offsets": offsets, "into": into if outputs > 1 else into[0]}
        kernbench(kernel, x, weight, kwargs=params)

    return race
