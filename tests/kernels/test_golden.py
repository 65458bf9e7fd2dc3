"""The references against another framework's results, and every implementation on its inputs."""

import json
from pathlib import Path

import numpy as np
import pytest
from kernel_calls import NAMES, as_tuple

import kernbench as kb

CASES = json.loads(Path(__file__).with_name("golden.json").read_text(encoding="utf-8"))["cases"]
each_case = pytest.mark.parametrize("golden", CASES, ids=[golden["id"] for golden in CASES])


def test_every_kernel_has_a_golden_case():
    assert {golden["kernel"] for golden in CASES} == set(NAMES)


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
