"""`kernbench eval` on a GPU."""

import pytest
from evaluating import evaluate, module, needs_torch, statuses, write

pytestmark = [needs_torch, pytest.mark.slow, pytest.mark.kernbench(devices=["cuda"])]

PROBLEM = """
import torch

class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = torch.nn.Linear(width, width)

    def forward(self, x):
        assert not torch.backends.cuda.matmul.allow_tf32 and x.is_cuda
        return self.linear(x)

def get_inputs():
    return [torch.randn(512, 512)]

def get_init_inputs():
    return [512]
"""
GRAPHED = """
if not hasattr(self, "graph"):
    self.x, self.graph = x.clone(), torch.cuda.CUDAGraph()
    self.linear(self.x)
    with torch.cuda.graph(self.graph):
        self.y = self.linear(self.x)
self.x.copy_(x)
self.graph.replay()
return self.y.clone()
"""
# Its graph copies from the first call's argument, over what later calls have put there.
CAPTURES_ITS_ARGUMENT = GRAPHED.replace(
    "self.linear(self.x)\nself", "self.linear(self.x.copy_(x))\nself"
)


@pytest.mark.parametrize("spreading", [[], ["-n2"]], ids=["alone", "shared"])
def test_tf32_and_a_fault_of_the_gpu_stay_with_their_candidates(tmp_path, device, spreading):
    layer, right = "self.linear = torch.nn.Linear(width, width)", "return self.linear(x)"
    files = {
        "problem.py": PROBLEM,
        "tries/a_tf32.py": module(right, layer, "torch.backends.cuda.matmul.allow_tf32 = True"),
        "tries/b_faults.py": module("return x[torch.full((4,), 9999, device=x.device)]", layer),
        "tries/c_right.py": module(right, layer),
        "tries/d_graphed.py": module(GRAPHED, layer),
        "tries/e_stale.py": module(GRAPHED.replace("self.x.copy_(x)", ""), layer),
        "tries/f_bound.py": module(CAPTURES_ITS_ARGUMENT, layer),
    }
    run = evaluate(write(tmp_path, files), "problem.py", "tries", *spreading, device=device.name)
    assert statuses(run) == {
        **{"a_tf32": "wrong", "b_faults": "crashed", "e_stale": "wrong", "f_bound": "wrong"},
        **{"c_right": "ok", "d_graphed": "ok"},
    }
    assert (run.rows["a_tf32"]["passing_precision"], run.rows["a_tf32"]["allclose"]) == (
        "tf32",
        True,
    )
    assert "is it cached" in run.rows["e_stale"]["cause"]
    assert "given other tensors" in run.rows["f_bound"]["cause"]
    assert run.rows["c_right"]["time"] > 0
    assert run.rows["c_right"]["device"] == device.name
