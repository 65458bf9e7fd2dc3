"""The wheel holds what the package needs at run time."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    pytest.importorskip("setuptools", minversion="70.1")
    copy = tmp_path_factory.mktemp("checkout")
    leftovers = shutil.ignore_patterns("__pycache__", "*.egg-info")
    shutil.copytree(ROOT / "src", copy / "src", ignore=leftovers)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=copy, check=True, capture_output=True)
    with zipfile.ZipFile(next(copy.glob("dist/*.whl"))) as archive:
        yield archive


def test_the_wheel_holds_every_source_file(wheel):
    files = (path for path in (ROOT / "src/kernbench").rglob("*") if path.is_file())
    sources = {
        f.relative_to(ROOT / "src").as_posix() for f in files if "__pycache__" not in f.parts
    }
    assert {"kernbench/py.typed", "kernbench/devices/instruments.cu"} <= sources
    assert sources <= set(wheel.namelist())


def test_the_wheel_registers_the_plugin_and_the_command(wheel):
    (name,) = (name for name in wheel.namelist() if name.endswith("entry_points.txt"))
    entry_points = wheel.read(name).decode()
    assert "[pytest11]\nkernbench = kernbench.plugin" in entry_points
    assert "[console_scripts]\nkernbench = kernbench.cli:main" in entry_points


def test_work_in_numpy_imports_no_optional_library(pytester):
    """So it runs where none is installed."""
    pytester.makepyfile(
        test_it="""
        def test_it(kernbench, tensors):
            race = {"numpy": lambda x: 2 * x, "mine": lambda x: x + x}
            kernbench(race, tensors.normal(99), reference=race["numpy"], stress=True, flops=99)
        """,
        program="""
        import sys, pytest
        from kernbench import cli
        options = ["--kernbench-device=cpu", "--kernbench-report=a.md", "--benchmark-json=a.json"]
        print(int(pytest.main(options)), cli.main(["report", "a.json", "-o", "a.csv"]), end=" ")
        optional = "cupy cupti jax ml_dtypes numba plotly pynvml safetensors torch".split()
        print([name for name in optional if name in sys.modules])
        """,
    )
    result = pytester.runpython(pytester.path / "program.py")
    assert result.outlines[-1] == "0 0 []"
