"""Devices, cases and the options that choose them."""

import pytest
from added_device import SLATE

from kernbench.devices.registry import Registry

SUITE = """
softmax:
  axes: {rows: [1, 2], n: [8], dtype: [FP32]}
  extra:
    - {rows: 9, n: 99}
    - {rows: 4096, device: cuda}
  sweep: n
  threshold: 0.5%
  quick: {rows: 1}
  full: {n: {from: 1, to: 3}, extra: {rows: 7}}
softmax_grad:
  axes: {n: 4}
"""
TESTS = """
@pytest.mark.kernbench(kernel="softmax")
def test_softmax(kernbench, tensors, case):
    kernbench(double, tensors.normal((case.rows, case.n), dtype=case.dtype), reference=double)

@pytest.mark.kernbench(kernel="softmax_grad")
def test_grad(case):
    assert case.n == case["n"] == 4

def test_other():
    pass
"""


@pytest.fixture
def suite(pytester):
    return pytester.makefile(".yaml", suite=SUITE)


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ([], [(1, 8), (2, 8), (9, 99)]),
        (["--kernbench-level=quick"], [(1, 8)]),
        (
            ["--kernbench-level=full"],
            [(r, n) for r in (1, 2) for n in (1, 2, 3)] + [(9, 99), (7, 8)],
        ),
        (["--kernbench-max-size=2"], [(1, 1), (1, 2), (2, 1), (2, 2)]),
    ],
)
def test_cases_come_from_the_suite_file(bench, suite, options, sizes):
    result = bench(TESTS, *options)
    result.assert_outcomes(passed=len(sizes) + 2)
    assert list(result.rows) == [f"test_softmax[rows={r}-n={n}-float32-cpu]" for r, n in sizes]
    row = next(iter(result.rows.values()))
    assert (row["params"]["rows"], row["params"]["dtype"]) == (1, "float32")
    assert row["extra_info"]["kernbench"]["threshold"] == 0.005


def test_the_filter_takes_exact_names(bench, suite):
    bench(TESTS, "--kernbench-filter=softmax").assert_outcomes(passed=3, deselected=2)
    bench(None, "--kernbench-filter=softmax_grad").assert_outcomes(passed=1, deselected=2)


def test_a_users_own_suite_file_runs_the_kernels_that_it_lists(bench, suite, pytester):
    pytester.makefile(".yml", mine="softmax: {axes: {rows: 3, n: 5, dtype: half}}")
    result = bench(TESTS, "--kernbench-suite=mine.yml")
    result.assert_outcomes(passed=2, skipped=1)
    assert list(result.rows) == ["test_softmax[rows=3-n=5-float16-cpu]"]


@pytest.mark.parametrize(
    ("extra", "option", "message"),
    [
        ("", "--kernbench-device=cdua", "unknown device 'cdua' (did you mean 'cuda'?)"),
        ("", "--kernbench-device=cuda:99", "device 'cuda:99' cannot be used: "),
        ("", "--kernbench-device=", "--kernbench-device is empty"),
        ("", "--kernbench-seed=-1", "--kernbench-seed is '-1'; give a whole number, 0 or more"),
        ("", "--kernbench-repeat=0", "give a whole number, 1 or more"),
        ("", "--kernbench-threads=two", "--kernbench-threads is 'two'"),
        ("", "--kernbench-cache=hot", "unknown --kernbench-cache 'hot'; use one of: warm, cold"),
        ("", "--kernbench-timer=trace", "needs a CUDA device"),
        ("", "--kernbench-level=ful", "did you mean 'full'"),
        ("", "--kernbench-filter=soft", "unknown --kernbench-filter 'soft'"),
        ("", "--kernbench-suite=absent.yaml", "absent.yaml: No such file or directory"),
        ("", "--kernbench-max-size=1000000000", "this grid has 2,000,000,001 cases"),
        ("@pytest.mark.kernbench(device='cpu')", "-v", "marker argument 'device' (did you mean"),
        ("@pytest.mark.kernbench('softmax')", "-v", "write kernel='softmax'"),
        ("@pytest.mark.kernbench(devices=['gpu'])", "-v", "test_last: unknown device 'gpu'"),
        ("@pytest.mark.kernbench(devices=[])", "-v", "give a list, such as ['cuda']"),
        ("@pytest.mark.kernbench(kernel='sofmax')", "-v", "kernel 'sofmax' (did you mean"),
    ],
)
def test_bad_input_is_one_line_before_anything_runs(bench, suite, extra, option, message):
    last = f"{extra}\ndef test_last(case): pass" if extra else ""
    result = bench(TESTS + last, option, device=None if "device" in option else "cpu")
    (line,) = filter(None, result.errlines)
    assert message in line
    assert (result.ret, result.rows) == (4, {})
    assert "passed" not in result.stdout.str()


def test_a_malformed_or_missing_suite_file(bench, suite):
    suite.write_text(SUITE.replace("FP32", "FP33"))
    bench(TESTS).stderr.fnmatch_lines(["ERROR: *suite.yaml:3: unknown dtype 'FP33'*"])
    suite.unlink()
    bench(None).stderr.fnmatch_lines(["ERROR: *found no suite.yaml; put one beside the test*"])


def test_case_without_its_marker(bench):
    bench("def test_it(case): pass").stdout.fnmatch_lines(
        ["E*mark the test @pytest.mark.kernbench*"]
    )


def test_the_header_and_the_skip_say_why_cuda_is_not_used(bench):
    problem = Registry().problem("cuda")
    if problem is None:
        pytest.skip("needs a machine where CUDA is unusable")
    body = "@pytest.mark.kernbench(devices=['cuda'])\ndef test_it(device): pass"
    result = bench(body, "-rs", device=None)
    assert f"kernbench: not using cuda: {problem}" in result.outlines
    assert f"needs cuda: {problem}" in result.stdout.str()
    assert bench(None, device="cuda").ret == 4


def test_a_hook_adds_a_device(bench, pytester):
    pytester.makeconftest(SLATE)
    body = """
    def test_all(kernbench, tensors):
        kernbench(double, tensors.normal(3), reference=double)

    @pytest.mark.kernbench(devices=["slate"])
    def test_narrowed(kernbench, device):
        kernbench(device.synchronize, reference=None)
    """
    rows = bench(body, device="cpu,slate").rows
    assert list(rows) == ["test_all[cpu]", "test_all[slate]", "test_narrowed[slate]"]
    bench(None, device="cpu").assert_outcomes(passed=1, skipped=1)


def test_a_broken_device_fails_one_test_and_skips_its_others(bench, pytester):
    faulty = "    broken = None\n    def fault(self): return self.broken\n    def sync"
    pytester.makeconftest(SLATE.replace("    def sync", faulty))
    body = """
    @pytest.mark.parametrize("n", range(3))
    def test_it(kernbench, device, n):
        if n == 1 and device.name == "slate":
            device.broken = "the slate cracked"
        kernbench(lambda: None, reference=None)
    """
    result = bench(body, "-rs", device="cpu,slate")
    result.assert_outcomes(passed=4, failed=1, skipped=1)
    result.stdout.fnmatch_lines(["the slate cracked*", "*slate is unusable after a fault in*"])
    assert len(result.rows) == 4


def test_a_device_fault_names_the_implementation_and_the_stress_draw(bench, pytester):
    faulty = "    broken = None\n    def fault(self): return self.broken\n    def sync"
    pytester.makeconftest(SLATE.replace("    def sync", faulty))
    body = """
    def test_it(kerncheck, device, tensors):
        def mine(x):
            if abs(x).max() > 10:
                device.broken = "the slate cracked"
                raise RuntimeError("the launch failed")
            return 2 * x
        kerncheck(mine, tensors.normal(9), reference=double, stress=["large"])
    """
    result = bench(body, device="slate")
    place = "in the implementation 'mine', during the stress draw large"
    result.stdout.fnmatch_lines([f"the slate cracked. A kernel of this test crashed {place}*"])
    assert list(result.run["kernbench"]["statuses"].values()) == ["crashed"]
