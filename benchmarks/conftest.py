"""What the benchmark modules share."""

import pytest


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
