"""The references against another framework's results, and every implementation on its inputs."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from kernel_calls import NAMES, as_tuple, host_call

import kernbench as kb

CASES = json.loads(Path(__file__).with_name("golden.json").read_text(encoding="utf-8"))["cases"]
each_case = pytest.mark.parametrize("golden", CASES, ids=[golden["id"] for golden in CASES])


def test_every_kernel_has_a_golden_case():
    assert {golden["kernel"] for golden in CASES} == set(NAMES) - {"lstm"}


@pytest.mark.parametrize("variant", [0, 3, 12, 15])
def test_the_reference_of_lstm_is_pytorchs_layer(variant):
    torch = pytest.importorskip("torch")
    frame, sequences = 5, 6
    args, params = host_call("lstm", frame, sequences, variant, np.float64)
    hidden, cell = kb.kernels.lstm.reference(*args, **params)

    x, weight, bias, *states = (None if a is None else torch.from_numpy(a) for a in args)
    h0, c0 = (x.new_zeros(sequences, frame) if state is None else state for state in states)
    # PyTorch's gates are input, forget, candidate, output.
    columns = torch.arange(4 * frame).reshape(4, frame)[[1, 2, 0, 3]].ravel()
    layer = torch.nn.LSTM(4 * frame, frame, dtype=torch.float64).requires_grad_(False)
    layer.weight_ih_l0.copy_(torch.eye(4 * frame)[columns])
    layer.weight_hh_l0.copy_(weight.T[columns])
    layer.bias_ih_l0.zero_()
    layer.bias_hh_l0[:] = 0 if bias is None else bias[columns]
    for s, bounds in enumerate(pairwise(params["offsets"])):
        rows = list(range(*bounds))[:: -1 if params["is_reverse"] else 1]
        for steps, row in enumerate(rows, 1):
            _, last = layer(x[rows[:steps]], (h0[s, None], c0[s, None]))
            np.testing.assert_allclose([hidden[row], cell[row]], torch.cat(last), rtol=1e-11)


@each_case
def test_reference(golden):
    inputs = {name: np.array(values, np.float64) for name, values in golden["inputs"].items()}
    outputs = getattr(kb.kernels, golden["kernel"]).reference(**inputs, **golden["params"])
    expected = golden.get("unclipped_outputs", golden["outputs"])
    for output, wanted in zip(as_tuple(outputs), expected.values(), strict=True):
        np.testing.assert_allclose(output, np.array(wanted), rtol=1e-12, atol=1e-14, strict=True)


@each_case
def test_implementations(kerncheck, tensors, golden):
    inputs = {
        name: tensors.from_numpy(np.array(values), dtype="float32")
        for name, values in golden["inputs"].items()
    }
    kerncheck(getattr(kb.kernels, golden["kernel"]), kwargs={**inputs, **golden["params"]})
