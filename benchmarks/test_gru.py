"""The GRU: its cells, and whole ragged batches of sequences."""

from importlib.util import find_spec
from itertools import accumulate

import pytest

import kernbench as kb


@pytest.mark.kernbench(kernel="gru_h1")
def test_gru_h1(race_cell):
    race_cell(kb.kernels.gru_h1, 3)


@pytest.mark.kernbench(kernel="gru_ht_part1")
def test_gru_ht_part1(race_cell):
    race_cell(kb.kernels.gru_ht_part1, 3, 1)


@pytest.mark.kernbench(kernel="gru_ht_part2")
def test_gru_ht_part2(race_cell):
    race_cell(kb.kernels.gru_ht_part2, 3, 1)


@pytest.mark.kernbench(kernel="gru")
def test_gru(kernbench, tensors, device, case):
    frame, dtype = case.frame, case.dtype
    # Ragged, three sequences of up to 5 steps have the offsets 0, 4, 9, 12.
    shorter = (1, 0, 2) if case.ragged else (0,)
    lengths = [max(case.steps - shorter[s % len(shorter)], 0) for s in range(case.sequences)]
    offsets = (0, *accumulate(lengths))
    x = tensors.uniform((offsets[-1], 3 * frame), dtype=dtype)
    # Small signed weights: saturated gates would hide a wrong layout.
    weight = tensors.uniform((frame, 3 * frame), -(frame**-0.5), frame**-0.5, dtype=dtype)
    into = tensors.empty((offsets[-1], frame), dtype=dtype)
    kernbench(kb.kernels.gru, x, weight, kwargs={"offsets": offsets, "into": into})

    if device.kind == "cuda" and dtype == "float32" and has_cudnn():
        import torch

        # A yardstick for cost: it also projects its input, and resets after the product.
        layer = torch.nn.GRU(frame, frame, bias=False, device=device.location).eval()
        x, h0 = (
            tensors.uniform((case.steps, case.sequences, frame)),
            torch.zeros((1, case.sequences, frame), device=device.location),
        )
        cudnn = kb.Implementation(layer, name="cudnn")
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            kernbench(cudnn, x, tensors.constant(h0), reference=layer, name="yardstick")


def has_cudnn():
    if find_spec("torch") is None:
        return False
    import torch

    return torch.cuda.is_available() and torch.backends.cudnn.is_available()
