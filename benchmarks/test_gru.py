"""The GRU: its cells, and whole ragged batches of sequences."""

from importlib.util import find_spec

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
def test_gru(race_sequences, kernbench, tensors, device, case):
    race_sequences(kb.kernels.gru, gates=3, outputs=1)

    if device.kind == "cuda" and case.dtype == "float32" and has_cudnn():
        import torch

        # A yardstick for cost: it also projects its input, and resets after the product.
        layer = torch.nn.GRU(case.frame, case.frame, bias=False, device=device.location).eval()
        x, h0 = (
            tensors.uniform((case.steps, case.sequences, case.frame)),
            torch.zeros((1, case.sequences, case.frame), device=device.location),
        )
        cudnn = kb.Implementation(layer, name="cudnn")
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            kernbench(cudnn, x, tensors.constant(h0), reference=layer, name="yardstick")


def has_cudnn():
    if find_spec("torch") is None:
        return False
    import torch

    return torch.cuda.is_available() and torch.backends.cudnn.is_available()
