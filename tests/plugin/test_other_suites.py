"""Installed but unused, the plugin changes nothing; used, it follows a suite's own devices."""

import re

import pytest

SUITES = {
    "own fixture": """
        import pytest
        @pytest.fixture(params=["phone", "tablet"])
        def device(request): return request.param
        @pytest.fixture(scope="module")
        def tensors(): return [1]
        def test_it(device, tensors): assert device in ("phone", "tablet") and tensors == [1]
    """,
    "parametrized": """
        import pytest
        @pytest.fixture
        def model(device): return device.upper()
        @pytest.mark.parametrize("device", ["cuda:7", "meta"])
        @pytest.mark.parametrize("case", [1, 2])
        def test_it(device, case, model): assert model == device.upper()
    """,
    "parametrized by a hook": """
        def pytest_generate_tests(metafunc):
            if "device" in metafunc.fixturenames:
                metafunc.parametrize("device", ["tpu", "npu"])
        def test_it(device): assert device.endswith("pu")
    """,
    "fixture from a plugin": """
        def test_it(device): assert device == "router"
    """,
    "plain benchmark": """
        def test_it(benchmark): benchmark.pedantic(int)
    """,
}
ROUTER = "import pytest\n@pytest.fixture\ndef device(): return 'router'"


def comparable(result):
    kept = (line for line in result.outlines if not line.startswith("plugins:"))
    return [re.sub(r"[-=\d.,\s]+|[KM]ops|in .s\b", " ", line) for line in kept]


@pytest.mark.parametrize("suite", SUITES)
def test_an_unused_plugin_changes_nothing(pytester, suite):
    pytester.makepyfile(test_theirs=SUITES[suite], routers=ROUTER)
    pytester.syspathinsert()
    options = ["-v", "-p", "no:hypothesispytest", "--benchmark-columns=rounds"]
    options += ["-p", "routers"] * (suite == "fixture from a plugin")
    installed = pytester.runpytest(*options)
    absent = pytester.runpytest(*options, "-p", "no:kernbench")
    assert installed.ret == absent.ret == 0
    assert installed.parseoutcomes() == absent.parseoutcomes()
    assert comparable(installed) == comparable(absent)


def test_loading_the_plugin_imports_nothing_heavy(pytester, monkeypatch):
    # Other installed plugins import what they like.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile("""
        import sys
        def test_it():
            heavy = {"numpy", "numba", "cupy", "torch", "yaml", "kernbench.plugin.session.session"}
            assert "kernbench.plugin" in sys.modules and not heavy & set(sys.modules)
    """)
    plugins = "-p", "pytest_benchmark.plugin", "-p", "kernbench.plugin"
    pytester.runpytest_subprocess(*plugins).assert_outcomes(passed=1)


def test_a_suites_own_device_is_kept_and_followed(bench):
    body = """
    @pytest.mark.parametrize("device", ["cpu", "cuda:99", "toaster"])
    def test_named(kernbench, tensors, device):
        assert isinstance(device, str)
        kernbench(double, tensors.normal(3), reference=double)

    class TestUnrelated:
        @pytest.fixture
        def device(self):
            return 42
        def test_it(self, kernbench, tensors, device):
            assert device == 42
            kernbench(double, tensors.normal(3), reference=double)

    class TestWrapping:
        @pytest.fixture
        def device(self, device):
            return device
        def test_it(self, kernbench, device):
            kernbench(device.synchronize, reference=None)
    """
    result = bench(body)
    result.assert_outcomes(passed=3, errors=2)
    assert list(result.rows) == ["test_named[cpu]", "test_it", "test_it[cpu]"]
    result.stdout.fnmatch_lines(["*device 'cuda:99' cannot be used*", "*unknown device 'toaster'*"])


def test_a_torch_device_is_followed(bench):
    pytest.importorskip("torch")
    body = """
    import torch
    @pytest.mark.parametrize("device", [torch.device("cpu"), torch.device("cuda:99")])
    def test_it(kernbench, tensors, device):
        kernbench(double, tensors.using("torch").normal(3), reference=double)
    """
    result = bench(body)
    result.assert_outcomes(passed=1, errors=1)
    assert result.rows["test_it[device0]"]["params"]["device"] == "cpu"


def test_kerncheck_works_without_pytest_benchmark(bench, pytester):
    pytester.makepyfile(
        """
        import pytest
        def test_it(kerncheck, tensors): kerncheck(abs, tensors.normal(3), reference=abs)
        @pytest.fixture
        def benchmark(): return "the suite's own"
        def test_other(benchmark): assert benchmark
        """
    )
    assert pytester.runpytest("-p", "no:benchmark", "--kernbench-device=cpu").ret == 0
