"""The GRU: its cells, and whole ragged batches of sequences."""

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
def test_gru(race_sequences, time_cudnn):
    race_sequences(kb.kernels.gru, gates=3, outputs=1)
    # Only a yardstick for cost, since it resets after the product.
    time_cudnn("GRU", reference=lambda layer: layer)
