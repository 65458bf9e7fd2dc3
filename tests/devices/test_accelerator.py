from pathlib import Path

import pytest

from kernbench.devices.registry import Registry

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.mark.parametrize("name", ["torch:cpu", "torch:cuda"])
def test_relu_and_its_gradient_run_through_pytorch(bench, name):
    if problem := Registry().problem(name):
        pytest.skip(f"needs {name}: {problem}")
    options = "--kernbench-filter=relu,relu_grad", "--kernbench-level=quick"
    result = bench(None, str(BENCHMARKS / "test_relu.py"), *options, device=name)
    result.assert_outcomes(passed=2)
    rows = [
        (r["kernel"], r["implementation"], r["timer"], r["error"]) for r in result.records.values()
    ]
    assert rows == [(k, i, "wall", 0) for k in ("relu", "relu_grad") for i in ("torch", "target")]


@pytest.mark.parametrize("name", ["mlu", "npu:1", "XPU", "mps", "torch:cuda:99"])
def test_an_accelerator_that_is_absent_stops_the_run(bench, name):
    if Registry().problem(name.lower()) is None:
        pytest.skip(f"this machine has {name}")
    result = bench("def test_it(device): pass", device=name)
    result.stderr.fnmatch_lines([f"ERROR: device '{name.lower()}' cannot be used: *"])
    assert result.ret == pytest.ExitCode.USAGE_ERROR


@pytest.mark.parametrize("name", ["torch", "torch:tpu", "torch:cpu:1", "mlu:x"])
def test_a_name_of_no_device_is_refused_with_the_known_ones(bench, name):
    result = bench("def test_it(device): pass", device=name)
    result.stderr.fnmatch_lines([f"ERROR: unknown device '{name}'*mlu, mps, npu, xpu, torch:cpu*"])


def test_tests_for_cupy_or_numpy_do_not_run_on_it(bench):
    pytest.importorskip("torch")
    body = """
    def test_anywhere(device, tensors):
        assert isinstance(tensors.normal(3), device.xp.Tensor)

    @pytest.mark.kernbench(devices=["cpu", "cuda"])
    def test_narrowed(device):
        raise AssertionError
    """
    bench(body, device="torch:cpu").assert_outcomes(passed=1, skipped=1)


def test_only_an_error_that_repeats_is_a_fault():
    from kernbench import Device

    class Failing(Device):
        def __init__(self, times):
            self.times = times

        def synchronize(self):
            self.times -= 1
            if self.times >= 0:
                raise RuntimeError("illegal address\nmore")

    assert [Failing(times).fault() for times in (0, 1, 2)] == [None, None, "illegal address"]
