"""Every CUDA source of the package compiles with NVRTC, which needs no GPU."""

import os
from importlib import import_module
from pathlib import Path

import pytest

import kernbench as kb
from kernbench.kernels.support.cuda.source import OPTIONS, Source

pytestmark = pytest.mark.slow

PACKAGE = Path(kb.__file__).parent
FILES = sorted(PACKAGE.rglob("*.cu"))


@pytest.fixture(scope="module")
def compile_source():
    try:
        from cuda.pathfinder import find_nvidia_header_directory
        from cupy.cuda import nvrtc

        version = nvrtc.getVersion()
        headers = find_nvidia_header_directory("cudart")
        if headers is None:
            raise ImportError("the CUDA runtime's headers are not installed")
    except (ImportError, OSError, RuntimeError) as error:
        if os.environ.get("KERNBENCH_REQUIRE_NVRTC") == "1":
            raise
        pytest.skip(f"needs CuPy, NVRTC and the CUDA headers: {error}")
    oldest = 75 if version >= (13, 0) else 70

    def compile_source(path, kernels, architecture=oldest):
        program = nvrtc.createProgram(path.read_text(encoding="utf-8"), path.name, [], [])
        for kernel in kernels:
            nvrtc.addNameExpression(program, kernel)
        try:
            options = [*OPTIONS, f"-arch=compute_{architecture}"]
            nvrtc.compileProgram(program, [*options, f"-I{headers}", f"-I{path.parent}"])
            return nvrtc.getPTX(program).decode()
        except nvrtc.NVRTCError:
            pytest.fail(nvrtc.getProgramLog(program), pytrace=False)
        finally:
            nvrtc.destroyProgram(program)

    return compile_source


def launched_kernels(path):
    """Those of the catalogue are templates, which compile to nothing until they are named."""
    if not path.is_relative_to(PACKAGE / "kernels"):
        return []
    names = vars(import_module(f"kernbench.kernels.{path.parent.name}.cuda"))
    (source,) = (each for each in names.values() if isinstance(each, Source) and each.path == path)
    return source.kernels


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.relative_to(PACKAGE).as_posix())
def test_compiles(compile_source, path):
    kernels = launched_kernels(path)
    assert compile_source(path, kernels).count(".entry ") >= max(len(kernels), 1)


@pytest.mark.parametrize(
    "source", ["normalization/softmax.cu", "pooling/seqpool.cu", "reductions/reductions.cu"]
)
def test_code_for_clusters_compiles(compile_source, source):
    path = PACKAGE / "kernels" / source
    kernels = [kernel for kernel in launched_kernels(path) if kernel.startswith("shared_")]
    assert "barrier.cluster" in compile_source(path, kernels[:1], architecture=90)
