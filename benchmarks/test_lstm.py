"""The LSTM: one step, with and without peepholes, and whole ragged batches of sequences."""

import numpy as np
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
def test_lstm(race_sequences, time_cudnn):
    race_sequences(kb.kernels.lstm, gates=4, outputs=2)
    time_cudnn("LSTM", reference=as_catalogue_lstm)


def as_catalogue_lstm(layer):
    """What the catalogue's reference gives for a padded batch, with this layer's weights."""

    def reordered(weight):
        admit, keep, candidate, emit = np.split(weight.detach().double().cpu().numpy(), 4)
        return np.concatenate([candidate, admit, keep, emit]).T

    projection, weight = reordered(layer.weight_ih_l0), reordered(layer.weight_hh_l0)

    def reference(x, _zero_states):
        steps, sequences, frame = x.shape
        rows = x.swapaxes(0, 1).reshape(-1, frame) @ projection.astype(x.dtype)
        offsets = range(0, len(rows) + 1, steps)
        hidden, cell = (
            states.reshape(sequences, steps, frame).swapaxes(0, 1)
            for states in kb.kernels.lstm.reference(rows, weight.astype(x.dtype), offsets=offsets)
        )
        return hidden, (hidden[-1:], cell[-1:])

    return reference
