"""What is read from machines that the tests cannot run on, from the files that those show."""

import sys
from types import SimpleNamespace
from uuid import UUID

import cpuinfo
import pytest

from kernbench.commands import missing_packages
from kernbench.devices import cuda_driver, nvml, processor, threads
from kernbench.devices.accelerator import Accelerator
from kernbench.support import limits

GB = 1 << 30
UNLIMITED = 9223372036854771712


def arm(*parts):
    core = "processor\t: {}\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: {}\n"
    return "\n".join(core.format(*numbered) for numbered in enumerate(parts))


@pytest.mark.parametrize(
    ("listing", "system", "brand", "expected"),
    [
        (arm("0xd0c", "0xd0c"), "Linux", "Neoverse-N1", "Neoverse-N1 (0x41/0xd0c)"),
        (arm("0xd4f"), "Linux", "Neoverse-V2", "Neoverse-V2 (0x41/0xd4f)"),
        (arm("0xd0b", "0xd05"), "Linux", "Cortex-A55", "Cortex-A55 (0x41/0xd05, 0x41/0xd0b)"),
        ("", "Darwin", "Apple M2 Pro", "Apple M2 Pro"),
        ("model\t: 85\nmodel name\t: Xeon 8259CL\ncpu family\t: 6", "Linux", "", "Xeon 8259CL"),
        (
            "cpu family\t: 25\nmodel\t\t: 17\nmodel name\t: AMD EPYC",
            *("Linux", "", "AMD EPYC (family 25, model 17)"),
        ),
    ],
)
def test_a_processor_is_named(monkeypatch, listing, system, brand, expected):
    monkeypatch.setattr(cpuinfo, "get_cpu_info", lambda: {"brand_raw": brand})
    assert processor.name_from(listing, system) == expected


def test_arm_cores_that_the_library_does_not_know_still_differ(monkeypatch):
    monkeypatch.setattr(cpuinfo, "get_cpu_info", dict)
    assert processor.name_from(arm("0xd84"), "Linux") != processor.name_from(arm("0xd8e"), "Linux")


@pytest.fixture
def host_memory(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=64 * GB))


@pytest.fixture
def process(tmp_path, host_memory):
    """`mounts` gives the kind, root and options of each folder."""

    def make(membership, mounts, files):
        top = tmp_path / "c group"
        for name, text in files.items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(f"{text}\n")
        escaped = str(top).replace(" ", "\\040")
        lines = [
            f"36 27 0:32 {root} {escaped}/{folder} rw shared:9 - {kind} cgroup rw,{options}"
            for folder, (kind, root, options) in mounts.items()
        ]
        (tmp_path / "mountinfo").write_text("\n".join(["1 0 8:1 / / rw - ext4 /dev/a rw", *lines]))
        (tmp_path / "cgroup").write_text(membership)
        return tmp_path

    return make


def test_the_tightest_of_nested_groups_counts(process):
    files = {
        "job/memory.max": 8 * GB,
        "job/memory.stat": f"anon {5 * GB}\nfile {3 * GB}\nshmem {GB}",
        "job/cpu.max": "150000 100000",
        "job/step/memory.max": 4 * GB,
        "job/step/memory.stat": f"anon {GB}\nfile 0\nshmem 0",
        "job/step/cpu.max": "400000 100000",
        "job/step/task/memory.max": "max",
        "job/step/task/cpu.max": "max 100000",
        "another/memory.max": 1,
    }
    found = process("0::/job/step/task", {".": ("cgroup2", "/", "nsdelegate")}, files)
    assert (limits.free_memory(found), limits.cpu_quota(found)) == (2 * GB, 1.5)


@pytest.mark.parametrize(("root", "folder"), [("/", "docker/a/"), ("/docker/a", "")])
def test_version_1_on_a_host_and_in_a_container(process, root, folder):
    mounts = {"memory": ("cgroup", root, "memory"), "cpu": ("cgroup", root, "cpu,cpuacct")}
    files = {
        "memory/memory.limit_in_bytes": UNLIMITED,
        "cpu/cpu.cfs_quota_us": -1,
        "cpu/cpu.cfs_period_us": 100000,
    }
    files |= {
        f"memory/{folder}memory.limit_in_bytes": 3 * GB,
        f"memory/{folder}memory.stat": f"rss 1\ntotal_cache {GB}\ntotal_rss {GB}",
        f"cpu/{folder}cpu.cfs_quota_us": 25000,
        f"cpu/{folder}cpu.cfs_period_us": 50000,
    }
    found = process("4:memory:/docker/a\n1:cpu,cpuacct:/docker/a\n0::/", mounts, files)
    assert (limits.free_memory(found), limits.cpu_quota(found)) == (2 * GB, 0.5)


def test_a_system_without_groups_has_no_limit(tmp_path, host_memory):
    assert (limits.free_memory(tmp_path), limits.cpu_quota(tmp_path)) == (64 * GB, None)


NEGATE = """
    def test_it(kernbench, tensors):
        kernbench(lambda x: -x, tensors.normal(64), reference=lambda x: -x)
"""


def test_a_quota_below_the_threads_is_warned_of(bench, monkeypatch):
    monkeypatch.setattr(limits, "cpu_quota", lambda: 0.5)
    assert limits.usable_cores() == 1
    (record,) = bench(NEGATE).records.values()
    assert "1 thread(s) are throttled by a CPU quota of 0.5 core(s)" in record["warnings"]


@pytest.mark.parametrize(("variable", "claimed"), [("", None), ("4", None), ("1", 1)])
def test_a_row_claims_no_limit_that_accelerate_ignores(bench, monkeypatch, variable, claimed):
    monkeypatch.setattr(threads, "_numpy_blas", lambda: "accelerate")
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", variable)
    result = bench(NEGATE)
    (record,) = result.records.values()
    assert record["threads"] == claimed
    assert any("VECLIB" in warning for warning in record["warnings"]) == (claimed is None)
    result.stdout.fnmatch_lines([f"*threads: {claimed or 'not limited'}*"])


@pytest.mark.parametrize(
    ("built_for", "driver", "extra"),
    [
        ("12.8", 13, "torch-cuda12"),
        ("13.0", 13, "torch-cuda13"),
        ("13.0", 12, "cuda12"),
        ("11.8", 12, "cuda12"),
        (None, 14, "cuda13"),
    ],
)
def test_the_extra_suits_pytorch_and_the_driver(tmp_path, monkeypatch, built_for, driver, extra):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").write_text("raise AssertionError('it need not be imported')")
    (tmp_path / "torch/version.py").write_text(f"cuda: str | None = {built_for!r}")
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    assert cuda_driver.extra(driver) == extra


@pytest.mark.parametrize(
    ("extra", "for_cuda", "for_the_trace"),
    [
        ("cuda13", "'cupy-cuda13x[ctk]>=14.2'", "cupti-python<14,>=13.0.1"),
        ("torch-cuda12", "'cupy-cuda12x>=14.2'", "no release of cupti-python suits"),
    ],
)
@pytest.mark.skipif(sys.platform != "linux", reason="cupti-python is for Linux")
def test_doctor_advises_what_the_extra_holds(monkeypatch, extra, for_cuda, for_the_trace):
    monkeypatch.setattr(missing_packages, "find_spec", lambda module: None)
    monkeypatch.setattr(cuda_driver, "cuda_major", lambda: 13)
    monkeypatch.setattr(cuda_driver, "extra", lambda major: extra)
    *_, cuda, trace, _ = missing_packages.advice()
    assert cuda == f"for CUDA: install the extra {extra}, or pip install {for_cuda}"
    assert for_the_trace in trace


class Nvml:
    """A card with three processes, of which one is on the instance with the identifier 7."""

    NVMLError, NVML_CLOCK_SM, NVML_CLOCK_MEM, NVML_DEVICE_MIG_ENABLE = KeyError, 1, 2, 1

    def __init__(self, mode):
        self.nvmlDeviceGetMigMode = lambda handle: {0: [0, 0], 1: [1, 1]}[mode]
        self.nvmlDeviceGetHandleByPciBusId = lambda bus: "card"
        self.nvmlDeviceGetHandleByUUID = {f"MIG-{UUID(int=7)}": "instance"}.__getitem__
        self.nvmlDeviceGetComputeRunningProcesses = {"card": "abc", "instance": "a"}.__getitem__

    def __getattr__(self, name):
        return lambda *args: 0


@pytest.mark.parametrize(
    ("mode", "identifier", "others"), [(None, 7, 2), (0, 7, 2), (1, 7, 0), (1, 8, None)]
)
def test_under_mig_only_the_own_instance_is_asked_for_processes(mode, identifier, others):
    monitor = nvml.Monitor(Nvml(mode), "bus", lambda: UUID(int=identifier))
    assert monitor.read()["other_processes"] == others


def test_the_cache_of_an_xpu_is_its_last_level():
    device = Accelerator.__new__(Accelerator)
    properties = SimpleNamespace(last_level_cache_size=192 << 20)
    device._backend = SimpleNamespace(get_device_properties=lambda index: properties)
    device._type, device._index, device._which = "xpu", 0, (0,)
    assert device.cache_bytes() == 192 << 20


@pytest.mark.kernbench(devices=["cuda"])
def test_a_gpu_is_described_by_the_installed_runtime(device):
    major, minor = map(int, device.describe()["cuda"].split("."))
    assert 1000 * major + 10 * minor == device.xp.cuda.get_local_runtime_version()
    if device.monitor:
        assert device.monitor.read()["other_processes"] is not None
    assert cuda_driver.uuid(device.index).int
