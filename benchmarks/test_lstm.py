"""The LSTM: one step, with and without peepholes, and whole ragged batches of sequences."""

import pytest

import kernbench as kb


@pytest.mark.kernbench(kernel="lstm_ctht")
def test_lstm_ctht(race_cell, case):
    inputs = (4, 1, 3) if case.peephole else (4, 1)
    race_cell(kb.kernels.lstm_ctht, *inputs, outputs=2, use_peephole=case.peephole)


@pytest.mark.kernbench(kernel="lstm_c1h1")
def test_lstm_c1h1(race_cell, case):
    inputs = (4, 3) if case.peephole else (4,)
    race_cell(kb.kernels.lstm_c1h1, *inputs, outputs=2, use_peephole=case.peephole)


@pytest.mark.kernbench(kernel="lstm")
def test_lstm(race_sequences):
    race_sequences(kb.kernels.lstm, gates=4, outputs=2)
