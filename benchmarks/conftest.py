"""What the benchmark modules share."""

from importlib.util import find_spec
from itertools import accumulate

import pytest

import kernbench as kb
from kernbench.plugin.stash_keys import OPTIONS


@pytest.fixture(scope="session", autouse=True)
def _further_peers(pytestconfig):
    options = pytestconfig.stash[OPTIONS]
    if options.get("level") == "full" and find_spec("torch"):
        import further_peers

        further_peers.add(inputs_are_finite=not options.get("stress"))


@pytest.fixture
def reference_for(device):
    """A kernel's reference. On a GPU, large inputs are checked there, in PyTorch."""

    def choose(kernel, inputs):
        if device.kind == "cuda" and max(x.size for x in inputs) >= 1 << 20:
            return kernel.implementations(device).get("torch", kernel.reference)
        return kernel.reference

    return choose


@pytest.fixture
def race(kernbench, reference_for):
    def race(kernel, *inputs, **params):
        kernbench(kernel, *inputs, kwargs=params, reference=reference_for(kernel, inputs))

    return race


@pytest.fixture
def race_vectors(race, tensors, case):
    """Race an elementwise kernel. It writes a buffer, so that no row times an allocation."""

    def run(kernel, inputs=1, in_place=False, limit=20, **params):
        vectors = [tensors.uniform(case.n, -limit, limit, dtype=case.dtype) for _ in range(inputs)]
        into = vectors[-1] if in_place else tensors.empty(case.n, dtype=case.dtype)
        race(kernel, *vectors, **params, into=into)

    return run


@pytest.fixture
def race_cell(race, tensors, case):
    """Race a recurrent cell whose inputs are these multiples of the state's length."""

    def run(kernel, *multiples, outputs=1, **params):
        inputs = [tensors.uniform(count * case.d, -2, 2, dtype=case.dtype) for count in multiples]
        into = tuple(tensors.empty(case.d, dtype=case.dtype) for _ in range(outputs))
        race(kernel, *inputs, **params, into=into if outputs > 1 else into[0])

    return run


@pytest.fixture
def race_sequences(kernbench, tensors, case):
    """Race a recurrent layer over a batch."""
    frame, dtype = case.frame, case.dtype
    # Ragged, three sequences of up to 5 steps have the offsets 0, 4, 9, 12.
    shorter = (1, 0, 2) if case.ragged else (0,)
    lengths = [max(case.steps - shorter[s % len(shorter)], 0) for s in range(case.sequences)]
    offsets = (0, *accumulate(lengths))

    def run(kernel, gates, outputs):
        x = tensors.uniform((offsets[-1], gates * frame), dtype=dtype)
        # Small signed weights: saturated gates would hide a wrong layout.
        weight = tensors.uniform((frame, gates * frame), -(frame**-0.5), frame**-0.5, dtype=dtype)
        into = tuple(tensors.empty((offsets[-1], frame), dtype=dtype) for _ in range(outputs))
        params = {"offsets": offsets, "into": into if outputs > 1 else into[0]}
        kernbench(kernel, x, weight, kwargs=params)

    return run


@pytest.fixture
def time_cudnn(kernbench, tensors, device, case):
    """Check and time a PyTorch layer on cuDNN. `reference(layer)` gives what it must match.

    It gets the batch padded, which it runs fastest, and also projects an input of the frame's size.
    """

    def time(kind, reference):
        if device.kind != "cuda" or find_spec("torch") is None:
            return
        import torch

        where = {"device": device.location, "dtype": getattr(torch, case.dtype)}
        zeros = torch.zeros((1, case.sequences, case.frame), **where)
        if not torch.backends.cudnn.is_acceptable(zeros):
            return
        torch.manual_seed(0)
        layer = getattr(torch.nn, kind)(case.frame, case.frame, bias=False, **where).eval()
        x = tensors.uniform((case.steps, case.sequences, case.frame), dtype=case.dtype)
        h0, c0 = (tensors.constant(zeros.clone()) for _ in range(2))
        states = h0 if kind == "GRU" else (h0, c0)
        cudnn = kb.Implementation(layer, name="cudnn")
        # Its tanh is an approximation, which errs some 25 times as much as float32's rounding.
        options = {"stress": False, "atol": 1e-4 if case.dtype == "float32" else None}
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            kernbench(cudnn, x, states, reference=reference(layer), name="yardstick", **options)

    return time
