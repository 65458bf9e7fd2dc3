import json
import os
import shutil
import sys
import textwrap

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_ceilings(tmp_path_factory):
    """Ceilings measured beside other tests would be too low to keep."""
    with pytest.MonkeyPatch.context() as patch:
        if "KERNBENCH_CACHE_DIR" not in os.environ:
            patch.setenv("KERNBENCH_CACHE_DIR", str(tmp_path_factory.mktemp("ceilings")))
        yield


@pytest.fixture
def keep_libraries_loaded(monkeypatch, tmp_path_factory):
    """pytester unloads all that an inner run imports, but compiled modules cannot load twice."""

    folder = str(tmp_path_factory.getbasetemp())

    def unload_test_modules(_):
        for name, module in list(sys.modules.items()):
            if folder in str(getattr(module, "__dict__", {}).get("__file__")):
                del sys.modules[name]

    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", unload_test_modules)


@pytest.fixture
def pytester(keep_libraries_loaded, pytester, monkeypatch):
    """An inner run must not take itself for a worker of the outer one."""
    for name in [name for name in os.environ if name.startswith("PYTEST_XDIST")]:
        monkeypatch.delenv(name)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    return pytester


# Asking the processor for its description takes a second, and only real runs need it.
QUICK_CONFTEST = """
import pytest

@pytest.hookimpl(tryfirst=True)
def pytest_benchmark_generate_machine_info():
    return {"node": "here", "machine": "x86_64", "cpu": {"brand_raw": "a processor"}}
"""
PRELUDE = """
import time
import numpy as np
import pytest
import kernbench as kb

def double(x):
    return 2 * x

"""


@pytest.fixture
def bench(pytester):
    """Runs a benchmark file on the CPU, briefly. `rows` has the saved rows by name."""
    pytester.makepyfile(quick_machine_info=QUICK_CONFTEST)
    pytester.syspathinsert()

    def run(body, *options, subprocess=False, device="cpu", timeout=120):
        if body is not None:
            pytester.makepyfile(test_it=PRELUDE + textwrap.dedent(body))
            # Bytecode passes for fresh if its source has the same size and the same second.
            shutil.rmtree(pytester.path / "__pycache__", ignore_errors=True)
        saved = pytester.path / "run.json"
        saved.unlink(missing_ok=True)
        options = ["-p", "quick_machine_info", f"--benchmark-json={saved}", *options]
        options = ["-p", "no:hypothesispytest", "--benchmark-max-time=0.002", *options]
        if device:
            options.append(f"--kernbench-device={device}")
        if subprocess:
            result = pytester.runpytest_subprocess(*options, timeout=timeout)
        else:
            result = pytester.runpytest_inprocess(*options, no_reraise_ctrlc=True)
        result.run = json.loads(saved.read_text(), parse_constant=refuse) if saved.exists() else {}
        result.rows = {row["name"]: row for row in result.run.get("benchmarks", [])}
        result.records = {n: row["extra_info"].get("kernbench") for n, row in result.rows.items()}
        return result

    return run


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")
