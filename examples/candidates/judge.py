"""Judges each file in attempts/ against problem.py, and writes statuses and speed-ups as CSV.

pytest examples/candidates/judge.py --kernbench-timeout=10 --kernbench-report=candidates.csv
"""

from pathlib import Path
from runpy import run_path

import pytest
import torch

HERE = Path(__file__).parent


@pytest.mark.parametrize("path", sorted(HERE.glob("attempts/*.py")), ids=lambda path: path.stem)
def test_candidate(kernbench, tensors, device, path):
    problem = run_path(HERE / "problem.py")

    def built(kind):
        torch.manual_seed(0)
        return kind(*problem["get_init_inputs"]()).to(device.location)

    # A candidate is loaded inside its own test, since even that may crash.
    model, candidate = built(problem["Model"]), built(run_path(path)["ModelNew"])
    inputs = tensors.derive(problem["get_inputs"])
    kernbench({"model": model, path.stem: candidate}, *inputs, reference=model)
