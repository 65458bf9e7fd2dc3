"""The device `cuda` where only PyTorch reaches the GPU.

Bounds on times are wide: they tell a right reading from a wrong kind of reading.
"""

import json
import sys

import pytest

import kernbench as kb
from kernbench.devices import cuda_driver
from kernbench.devices.registry import Registry

HIDE_CUPY = """
import sys
sys.modules.update(dict.fromkeys(["cupy", "cupyx", "cupy_backends", "cupti"]))
"""
KERNELS = """
import pytest, torch
import kernbench as kb

# From a quarter of a millisecond to two, by the card's clock.
def spin():
    torch.cuda._sleep(500_000)

def test_plain(kernbench):
    kernbench(spin, reference=None)

def test_slow_host(kernbench):
    import time
    kernbench(lambda: (time.sleep(0.02), spin()), reference=None)

def test_side_stream(kernbench):
    side, one = torch.cuda.Stream(), torch.zeros(1, device="cuda")
    def kernel():
        one.add_(1)
        with torch.cuda.stream(side):
            spin()
    kernbench(kernel, reference=None)

def test_synchronises_inside(kernbench, device):
    kernbench(lambda: (spin(), device.synchronize(), spin()), reference=None)

def test_in_place_and_cold(kernbench, tensors):
    x = tensors.normal(1 << 24)
    kernbench(lambda x: x.neg_(), x, reference=lambda x: -x, outputs=[x], cache="cold")

def test_catalogue(kerncheck, tensors):
    result = kerncheck(kb.kernels.softmax, tensors.normal((8, 100)))
    assert result["torch"].error < 1e-5

def test_wrong(kerncheck, tensors):
    with pytest.raises(kb.AccuracyError, match="are wrong"):
        kerncheck(lambda x: 2.001 * x, tensors.normal(100), reference=lambda x: 2 * x)

def test_what_needs_cupy(kerncheck, tensors, device):
    said = "needs CuPy on an NVIDIA GPU, but CuPy is not installed; install kernbench's"
    with pytest.raises(kb.UsageError, match=said):
        kerncheck(abs, tensors.normal(9), reference=abs, guarantees=["cuda-graph"])
    with pytest.raises(kb.UsageError, match=said):
        device.streams(multi=True)
"""
SCRIPT = """
import torch
import kernbench as kb
from kernbench import cli

x = torch.randn(1 << 26, device="cuda")
for named in ({"device": "cuda"}, {}):
    kb.bench(torch.neg, x, reference=lambda x: -x, stress=False, **named).save(f"{len(named)}.json")
raise SystemExit(cli.main(["doctor"]))
"""


@pytest.fixture
def without_cupy(pytester):
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs cuda: PyTorch sees no GPU")
    pytester.makepyfile(hide_cupy=HIDE_CUPY)
    pytester.syspathinsert()


def records_in(path):
    rows = json.loads(path.read_text())["benchmarks"]
    return {row["name"].split("[")[0]: row["extra_info"]["kernbench"] for row in rows}


@pytest.mark.slow
@pytest.mark.alone
def test_pytorchs_events_time_it(without_cupy, pytester):
    pytester.makepyfile(test_kernels=KERNELS)
    options = "-p", "hide_cupy", "--kernbench-device=cuda", "--benchmark-json=run.json"
    result = pytester.runpytest_subprocess(*options, timeout=200)
    result.assert_outcomes(passed=8)
    result.stdout.fnmatch_lines(["kernbench: PyTorch drives cuda, since CuPy is not installed*"])
    rows = records_in(pytester.path / "run.json")
    assert {name.removeprefix("test_"): (r["device"], r["timer"]) for name, r in rows.items()} == {
        **dict.fromkeys(("plain", "slow_host", "in_place_and_cold"), ("cuda", "events")),
        **dict.fromkeys(("side_stream", "synchronises_inside"), ("cuda", "wall")),
    }
    plain, slow_host = rows["test_plain"], rows["test_slow_host"]
    assert plain["device_time"] == pytest.approx(plain["wall"], rel=0.5)
    assert slow_host["device_time"] < slow_host["wall"] / 4
    assert "another stream" in str(rows["test_side_stream"]["warnings"])
    assert "waits for the device" in str(rows["test_synchronises_inside"]["warnings"])


@pytest.mark.slow
@pytest.mark.alone
def test_a_script_and_the_doctor_use_it(without_cupy, pytester):
    result = pytester.runpython(pytester.makepyfile(script=HIDE_CUPY + SCRIPT))
    assert result.ret == 0
    for name in ("0.json", "1.json"):
        [row] = records_in(pytester.path / name).values()
        assert (row["device"], row["timer"], row["error"]) == ("cuda", "events", 0)
    result.stdout.fnmatch_lines(["  PyTorch drives it, since CuPy is not*", "  timer: *"])


@pytest.mark.slow
def test_it_runs_only_the_tests_that_name_it(without_cupy, pytester):
    pytester.makepyfile("""
        import numpy as np, pytest

        def test_anywhere(tensors):
            assert isinstance(tensors.normal(3), np.ndarray)

        @pytest.mark.kernbench(devices=["cuda"])
        def test_named(tensors):
            assert tensors.normal(3).is_cuda
    """)
    result = pytester.runpytest_subprocess("-p", "hide_cupy", timeout=200)
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(["kernbench: not using cuda: CuPy is not*PyTorch drives it where*"])


def test_with_rocm_pytorch_is_asked_and_not_nvidias_driver(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(cuda_driver, "torch_built_for", {"hip": "6.4"}.get)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(kb.DeviceError, match="PyTorch finds no cuda device"):
        Registry().get("cuda")


def test_without_a_driver_pytorch_is_not_imported(tmp_path, monkeypatch):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").write_text("raise SystemExit('it takes seconds')")
    (tmp_path / "torch/version.py").write_text("cuda, hip = '13.0', None")
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(cuda_driver, "cuda_major", lambda: None)
    assert Registry().problem("cuda") == "no NVIDIA driver was found"
