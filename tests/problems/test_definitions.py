"""`kernbench eval` on the JSON forms of FlashInfer's traces and SOL-ExecBench."""

import numpy as np
import pytest
from evaluating import (
    EXAMPLES,
    definition,
    evaluate,
    needs_torch,
    solution,
    statuses,
    workload,
    write,
)

pytestmark = needs_torch

WRITES = "def run(x, gain, y):\n    y.copy_(x * gain)"


def test_solutions_in_both_styles_are_judged_on_every_workload(tmp_path):
    files = {
        "definition.json": definition(),
        "workload.jsonl": [workload(4), workload(5)],
        "writes.json": solution(WRITES, destination_passing_style=True),
        "returns.json": solution(
            "from .parts.gain import apply\nfrom parts import gain\n"
            "def run(x, gain):\n    return {'y': apply(x, gain)}",
            others={"parts/gain.py": "def apply(x, gain):\n    return x * gain"},
            destination_passing_style=False,
        ),
        "adds.json": solution(WRITES.replace("copy_", "add_")),
        "even_rows.json": solution("def run(x, g, y):\n n = len(x) // 2 * 2\n y[:n] = x[:n] * g"),
        "compiled.json": solution("", languages=["cuda_cpp"], others={"kernel.py": "//"}),
    }
    run = evaluate(write(tmp_path, files), ".", ".")
    assert statuses(run) == {
        **{"writes": "ok", "returns": "ok", "compiled": "unsupported"},
        **{"adds": "wrong", "even_rows": "wrong"},
    }
    right, partial = run.rows["writes"], run.rows["even_rows"]
    assert [each["workload"] for each in right["workloads"]] == ["n4", "n5"]
    speedups = [each["speedup"] for each in right["workloads"]]
    assert right["speedup"] == pytest.approx(np.prod(speedups) ** 0.5)
    assert (partial["workload"], partial["wrong_count"]) == ("n5", 8)
    assert "never written" in partial["cause"]
    assert "cuda_cpp" in run.rows["compiled"]["cause"]
    assert run.status == 2


GATHER = """
import torch

def run(table, rows, gain, bias):
    assert rows.tolist() == [2, 0, 2] and gain == 1.5 and bias is None
    lse = torch.full((3,), -torch.inf)
    lse[1:] = table[rows][1:].float().logsumexp(-1)
    return table[rows] * gain, lse
"""
SHARES = """
import torch

def make(sizes, device):
    shares = torch.rand(sizes["twice"], 8, device=device)
    return {"x": shares / shares.sum(-1, keepdim=True), "gain": sizes["n"] / 8}

def run(x, gain):
    assert x.shape == (8, 8) and gain == 0.5
    return x.sqrt() * gain
"""


@pytest.mark.slow
def test_a_trace_set_with_stored_optional_and_custom_inputs(tmp_path):
    save = pytest.importorskip("safetensors.numpy").save
    gather = definition(
        name="gather",
        inputs={
            "table": {"shape": ["n", "width"], "dtype": "bfloat16"},
            "rows": {"shape": ["3"], "dtype": "int32"},
            "gain": {"shape": None, "dtype": "float32"},
            "bias": {"shape": ["width"], "dtype": "bfloat16", "optional": True},
        },
        outputs={
            "y": {"shape": ["3", "width"], "dtype": "bfloat16"},
            "lse": {"shape": ["3"], "dtype": "float32"},
        },
        reference=GATHER,
    )
    stored = {"type": "safetensors", "path": "./blob/rows.safetensors", "tensor_key": "r"}
    traced = workload(rows=stored)
    del traced["inputs"]["x"]
    shares = definition(name="shares", reference=SHARES, custom_inputs_entrypoint="make")
    shares["axes"]["twice"] = {"type": "expr", "expression": "2 * n"}
    shares["inputs"]["x"]["shape"][0] = shares["outputs"]["y"]["shape"][0] = "twice"
    files = {
        "set/definitions/a/gather.json": gather,
        "set/workloads/a/gather.jsonl": [{"definition": "gather", "workload": traced}],
        "set/blob/rows.safetensors": save({"r": np.array([2, 0, 2], np.int32)}),
        "set/definitions/b/shares.json": shares,
        "set/workloads/b/shares.jsonl": [workload(x={"type": "custom"}, gain={"type": "custom"})],
        "set/definitions/b/scale.json": definition(reference="def run(x, gain): 1 / 0"),
        "set/workloads/b/scale.jsonl": [workload()],
        "tries/own.json": solution(GATHER, "gather", languages=None, language="python"),
        "tries/unmasked.json": solution(GATHER.replace("-torch.inf", "0.0"), "gather"),
        "tries/for_broken.json": solution(WRITES),
        "shares/plain.py": SHARES,
        "shares/writing.py": "def run(x, gain, y):\n    y.copy_(x.sqrt() * gain)",
    }
    run = evaluate(write(tmp_path, files), "set", "tries", "shares")
    assert statuses(run) == {
        **dict.fromkeys(("own", "plain", "writing"), "ok"),
        **{"unmasked": "wrong", "for_broken": "unjudged"},
    }
    assert run.rows["unmasked"]["output"] == 1
    assert "ZeroDivisionError" in run.rows["for_broken"]["cause"]


@pytest.mark.slow
def test_the_example_with_its_triton_solution(tmp_path, monkeypatch, device):
    pytest.importorskip("triton")
    if device.kind == "cpu":
        monkeypatch.setenv("TRITON_INTERPRET", "1")
    run = evaluate(tmp_path, EXAMPLES / "rmsnorm", EXAMPLES / "rmsnorm", device=device.name)
    assert (run.status, statuses(run)) == (0, {"in_triton": "ok"})
    assert len(run.rows["in_triton"]["workloads"]) == 2


def test_a_solution_that_keeps_its_first_destination_is_wrong(tmp_path):
    source = "kept = []\ndef run(x, gain, y):\n    kept.append(y)\n    kept[0].copy_(x * gain)"
    files = {
        "definition.json": definition(),
        "workload.jsonl": [workload()],
        "bound.json": solution(source, destination_passing_style=True),
    }
    run = evaluate(write(tmp_path, files), ".", ".", "--check-only")
    assert "given other tensors" in run.rows["bound"]["cause"]
