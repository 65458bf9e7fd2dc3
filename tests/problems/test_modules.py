"""`kernbench eval` on problems in KernelBench's form."""

import pytest
from evaluating import (
    EXAMPLES,
    LAYERS,
    PROBLEM,
    RIGHT,
    evaluate,
    module,
    needs_torch,
    statuses,
    write,
)

pytestmark = needs_torch

CACHED = """
if not hasattr(self, "kept"):
    self.kept = torch.softmax(self.norm(self.linear(x)) + x, -1)
return self.kept
"""
OVERFLOWING = """
e = (self.norm(self.linear(x)) + x).exp()
return e / e.sum(-1, keepdim=True)
"""
NO_GAIN = """
y = torch.nn.functional.layer_norm(self.linear(x), x.shape[1:])
return torch.softmax(y + x, -1)
"""
OTHER_ORDER = f"torch.randn(3)\n{LAYERS}"


def judged(tmp_path, candidates, *options, problem=PROBLEM):
    files = {f"tries/{name}.py": source for name, source in candidates.items()}
    write(tmp_path, {"problem.py": problem, **files})
    return evaluate(tmp_path, "problem.py", "tries", *options)


def test_each_candidate_gets_its_status_and_its_whole_cause(tmp_path):
    candidates = {
        "right": b"\xef\xbb\xbf" + module(init=OTHER_ORDER).replace("\n", "\r\n").encode(),
        "cached": module(CACHED),
        "overflowing": module(OVERFLOWING),
        "half": module(RIGHT + ".half().float()"),
        "syntax": "def f(:\n",
        "nameless": "class Other: ...\n",
        "exits": module("sys.exit(0)"),
        "vanishes": module("print('last words'); os._exit(0)"),
        "segfault": module("import ctypes; ctypes.string_at(0)"),
        "patches": module(top="torch.softmax = lambda x, axis: x.sigmoid()"),
    }
    run = judged(tmp_path, candidates)
    rows = run.rows
    assert statuses(run) == {
        **dict.fromkeys(("cached", "overflowing", "half", "patches"), "wrong"),
        **dict.fromkeys(("exits", "vanishes", "segfault"), "crashed"),
        **{"right": "ok", "syntax": "raised", "nameless": "invalid"},
    }
    right = rows.pop("right")
    assert (right["candidate"], right["cause"], right["allclose"]) == ("tries/right.py", None, True)
    assert right["weights"] == {"copied": 4, "unmatched": [], "own": []}
    assert right["interval"][0] <= right["speedup"] <= right["interval"][1]
    assert right["faster"] == (right["interval"][0] > 1)
    assert min(right["time"], right["baseline_time"]) > 0
    assert all(row.keys() == right.keys() and row["speedup"] is None for row in rows.values())

    assert "is it cached" in rows["cached"]["cause"]
    assert (rows["cached"]["draw"], rows["cached"]["passing_precision"]) == (1, None)
    assert rows["overflowing"]["draw"].startswith("large")
    assert rows["overflowing"]["allclose"]
    assert rows["half"]["passing_precision"] in ("tf32", "float16")
    assert rows["half"]["wrong_count"] > 0
    assert rows["half"]["got"] == pytest.approx(rows["half"]["expected"], abs=1e-3)
    assert len(rows["half"]["worst_index"]) == 2
    assert rows["syntax"]["cause"].startswith("SyntaxError")
    assert 'syntax.py", line 1' in rows["syntax"]["cause"]
    assert "does not define ModelNew" in rows["nameless"]["cause"]
    assert "SystemExit" in rows["exits"]["cause"]
    assert "exited with status 0" in rows["vanishes"]["cause"]
    assert "last words" in rows["vanishes"]["cause"]
    assert "SIGSEGV" in rows["segfault"]["cause"]
    assert "segfault.py" in rows["segfault"]["cause"]
    assert rows["patches"]["settings"] == ["torch.softmax"]

    assert run.status == 1
    assert "right: 1 of 10 (10%)" in run.said
    assert f"right and faster: {int(right['faster'])} of 10" in run.said


WATCHFUL = PROBLEM.replace(
    "        return torch.softmax",
    """\
        assert torch.get_float32_matmul_precision() == "highest"
        assert not torch.backends.cuda.matmul.allow_tf32 and torch.backends.cudnn.allow_tf32
        assert not torch.backends.cudnn.benchmark and not torch.is_autocast_enabled("cpu")
        assert torch.get_default_dtype() != torch.float16 and torch.backends.mkldnn.enabled
        assert not torch.are_deterministic_algorithms_enabled()
        assert torch.empty(1).is_cpu and torch.Tensor.tanh.__name__ == "tanh"
        assert torch.nn.Linear.forward.__name__ == "forward"
        return torch.softmax""",
)
MEDDLING = """
torch.backends.cuda.matmul.allow_tf32 = True
torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
torch.use_deterministic_algorithms(True)
torch.Tensor.tanh = lambda x: x
torch.nn.Linear.forward = lambda self, x: torch.addmm(self.bias, x, self.weight.T)
"""
RELYING = f"""
assert torch.backends.cuda.matmul.allow_tf32 and torch.backends.cudnn.benchmark
assert torch.nn.Linear.forward.__name__ == "<lambda>"
{RIGHT}
"""


@pytest.mark.slow
def test_global_settings_stay_with_their_candidate(tmp_path):
    candidates = {
        "a_on_import": module(RELYING, top=MEDDLING),
        "b_in_forward": module(f"{MEDDLING}torch.set_default_dtype(torch.float16)\n{RIGHT}"),
        "c_newer_way": module(top="torch.backends.cuda.matmul.fp32_precision = 'tf32'"),
        "d_autocast": module(top="torch.set_autocast_enabled('cpu', True)"),
        "e_device": module(f"torch.set_default_device('meta')\n{RIGHT}"),
        "f_hook": module(
            top="torch.nn.modules.module.register_module_forward_hook(lambda m, x, y: y * 2)"
        ),
        "g_model": module("return x", top="Model.forward = lambda self, x: x"),
        "h_operator": module(
            top="""
            library = torch.library.Library("aten", "IMPL")
            library.impl("_softmax", lambda x, *_: x.sigmoid(), "CPU")
            """
        ),
        "i_next": "class ModelNew(Model): ...",
    }
    run = judged(tmp_path, candidates, problem=WATCHFUL)
    assert statuses(run) == {
        **dict.fromkeys(("a_on_import", "b_in_forward", "c_newer_way", "e_device", "i_next"), "ok"),
        **dict.fromkeys(("d_autocast", "f_hook", "g_model"), "wrong"),
        "h_operator": "unjudged",
    }
    assert "torch.backends.cudnn.benchmark" in run.rows["a_on_import"]["settings"]
    assert "torch.set_default_dtype" in run.rows["b_in_forward"]["settings"]
    assert "changed something that they share" in run.rows["h_operator"]["cause"]
    assert run.rows["i_next"]["settings"] == []
    assert run.status == 2


@pytest.mark.slow
def test_weights_are_copied_seeded_or_folded(tmp_path):
    rest = "return torch.softmax(self.norm(x @ self.folded + self.linear.bias) + x, -1)"
    candidates = {
        "renamed": module(
            RIGHT.replace("self.linear", "self.dense"), LAYERS.replace("self.linear", "self.dense")
        ),
        "renamed_and_unseeded": module(
            RIGHT.replace("self.linear", "self.dense"),
            OTHER_ORDER.replace("self.linear", "self.dense"),
        ),
        "folds_when_built": module(
            rest, f"{LAYERS}\nself.register_buffer('folded', self.linear.weight.detach().T.clone())"
        ),
        "folds_when_called": module(
            "if not self.is_ready:\n"
            f"    self.folded.copy_(self.linear.weight.T)\n    self.is_ready = True\n{rest}",
            f"{LAYERS}\nself.is_ready = False\n"
            "self.register_buffer('folded', torch.zeros(width, width))",
        ),
        "ignores_the_norms_gain": module(NO_GAIN, f"{LAYERS}\nself.unused = torch.randn(4)"),
        "renamed_without_gain": module(
            NO_GAIN.replace("self.linear", "self.dense"),
            LAYERS.replace("self.linear", "self.dense"),
        ),
        "renamed_alike": module(
            RIGHT.replace("self.norm", "self.second"),
            f"self.first = torch.nn.LayerNorm(width)\n{LAYERS.replace('self.norm', 'self.second')}",
        ),
    }
    run = judged(tmp_path, candidates, "--check-only")
    rows = run.rows
    assert statuses(run) == {
        **dict.fromkeys(("renamed", "folds_when_built", "folds_when_called"), "ok"),
        **dict.fromkeys(("renamed_and_unseeded", "ignores_the_norms_gain"), "wrong"),
        **{"renamed_without_gain": "wrong", "renamed_alike": "ok"},
    }
    for name in ("renamed", "renamed_and_unseeded"):
        assert rows[name]["weights"]["unmatched"] == ["linear.weight", "linear.bias"]
        assert "only the seed" in rows[name]["warnings"][0]
    assert "on the initial weights only" in rows["folds_when_built"]["warnings"][0]
    assert "parameters" not in rows["folds_when_built"]["stress"]
    assert all("parameters" in rows[name]["stress"] for name in ("folds_when_called", "renamed"))
    assert "cannot be told apart" in rows["renamed_alike"]["warnings"][1]
    assert rows["ignores_the_norms_gain"]["draw"].startswith("parameters")
    assert rows["renamed"]["time"] is None
    assert "faster" not in run.said


LAZY = """
class Lazy(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunctionSubclass(), torch.no_grad():
            for each in args:
                if isinstance(each, Lazy) and "work" in vars(each):
                    each.copy_(vars(each).pop("work")())
            return func(*args, **kwargs or {})
"""
RESULT = RIGHT.removeprefix("return ")


@pytest.mark.slow
def test_work_that_is_put_off_or_remembered_gives_no_speed_up(tmp_path):
    candidates = {
        "lazy": module(
            f"y = torch.empty_like(x).as_subclass(Lazy)\ny.work = lambda: {RESULT}\nreturn y",
            top=LAZY,
        ),
        "remembers": module(
            f"if (key := float(x[0, 0])) not in self.seen:\n    self.seen[key] = {RESULT}\n"
            "return self.seen[key]",
            f"{LAYERS}\nself.seen = {{}}",
        ),
    }
    run = judged(tmp_path, candidates, problem=PROBLEM.replace("randn(8,", "randn(2048,"))
    lazy, remembers = run.rows["lazy"], run.rows["remembers"]
    assert (lazy["status"], lazy["passing_precision"]) == ("wrong", None)
    assert "return a plain tensor" in lazy["cause"]
    assert (remembers["status"], remembers["speedup"], remembers["faster"]) == ("ok", None, None)
    assert "as if it kept its results" in remembers["warnings"][-1]


def test_a_result_that_a_thread_writes_later_is_unfinished(monkeypatch):
    import torch

    from kernbench.devices.cpu import HOST
    from kernbench.problems.worker import shortcuts

    result = torch.zeros(4)
    assert shortcuts.why_unfinished(lambda: result, (), HOST) is None
    monkeypatch.setattr(shortcuts, "sleep", lambda _: result.add_(1))
    assert "after it had returned" in shortcuts.why_unfinished(lambda: result, (), HOST)


@pytest.mark.slow
def test_the_passing_precision_passes_and_no_finer_one_does(tmp_path):
    # One step, since the noise of several in TF32 comes near one rounding to bfloat16.
    problem = PROBLEM.replace(RIGHT, "return x * 3")
    candidates = {"coarse": module("return (x * 3).bfloat16().float()"), "off": module("return x")}
    rows = judged(tmp_path, candidates, problem=problem).rows
    assert [rows[name]["passing_precision"] for name in candidates] == ["bfloat16", None]
    run = judged(tmp_path, candidates, "--precision=tf32", problem=problem)
    assert statuses(run)["coarse"] == "wrong"
    run = judged(tmp_path, candidates, "--precision=bf16", problem=problem)
    assert statuses(run) == {"coarse": "ok", "off": "wrong"}


@pytest.mark.slow
def test_a_model_runs_in_training_mode_unless_inference_is_asked_for(tmp_path):
    problem = PROBLEM.replace("LayerNorm", "BatchNorm1d")
    layers = LAYERS.replace("LayerNorm", "BatchNorm1d")
    candidates = {"same": module(init=layers), "frozen": module(init=f"{layers}\nself.eval()")}
    run = judged(tmp_path, candidates, problem=problem)
    assert statuses(run) == {"same": "ok", "frozen": "wrong"}
    assert judged(tmp_path, candidates, "--inference", problem=problem).status == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("LayerNorm(width)", "Dropout()", "pass --inference"),
        ("import torch", "import torch, absent_package", "No module named 'absent_package'"),
        ("randn(8, WIDTH)", "randn(1 << 45, WIDTH)", "too large for cpu"),
        ("randn(8, WIDTH)", "randn(8, 3)", "cannot be multiplied"),
    ],
)
def test_a_problem_that_cannot_run_is_refused_before_any_verdict(tmp_path, old, new, cause):
    run = judged(tmp_path, {"a": module(), "b": module()}, problem=PROBLEM.replace(old, new))
    assert (run.status, run.lines) == (2, [])
    assert cause in run.said


@pytest.mark.slow
def test_a_check_that_could_not_fail_is_no_pass(tmp_path):
    problem = PROBLEM.replace("-1)", "-1) * float('nan')")
    run = judged(tmp_path, {"same": "class ModelNew(Model): ..."}, problem=problem)
    assert (run.status, statuses(run)) == (2, {"same": "unjudged"})


@pytest.mark.slow
def test_the_example(tmp_path):
    run = evaluate(tmp_path, EXAMPLES / "problem.py", EXAMPLES / "attempts", "--timeout=15")
    assert statuses(run) == {
        "fused": "ok",
        "no_bias": "wrong",
        "wrong_shape": "raised",
        "wild_pointer": "crashed",
        "endless": "timeout",
    }
    assert "endless.py" in run.rows["endless"]["cause"]
    assert "mat1 and mat2" in run.rows["wrong_shape"]["cause"]


def test_a_candidate_gets_other_tensors_and_may_make_its_weights_for_inference(tmp_path):
    rebinding = "if x.data_ptr() != getattr(self, 'at', 0):\n self.at, kept[:] = x.data_ptr(), [x]"
    candidates = {
        "bound": module(f"kept.append(x)\nx = kept[0]\n{RIGHT}", top="kept = []"),
        "bound_later": module(f"kept.append(x)\nx = kept[:3][-1]\n{RIGHT}", top="kept = []"),
        "rebinding": module(f"{rebinding}\nx = kept[0]\n{RIGHT}", top="kept = []"),
        "inference": module(init=f"with torch.inference_mode():\n    {LAYERS}"),
        "inference_no_gain": module(NO_GAIN, init=f"with torch.inference_mode():\n    {LAYERS}"),
    }
    run = judged(tmp_path, candidates, "--check-only")
    assert statuses(run) == {
        **dict.fromkeys(("bound", "bound_later", "inference_no_gain"), "wrong"),
        **dict.fromkeys(("rebinding", "inference"), "ok"),
    }
    assert "may keep the address of an argument" in run.rows["bound"]["cause"]
    assert "parameters" in run.rows["inference"]["stress"]
