"""Running a kernel for a profiler's benefit, apart from the calls that are timed."""

from __future__ import annotations

import cProfile
import hashlib
import re
from pathlib import Path
from statistics import median

from kernbench.config.settings import Settings
from kernbench.timing.measurement import Measurement
from kernbench.timing.workload import Workload

_PROFILED_SECONDS = 0.1
_MOST_PROFILED_CALLS = 1000


def python_profile(workload: Workload, calls: int) -> cProfile.Profile:
    profile = cProfile.Profile()
    for _ in range(calls):
        workload.reset()
        profile.runcall(workload.calls[0])
        workload.synchronize()
    return profile


def profile(workload: Workload, measurement: Measurement, settings: Settings, row: str) -> None:
    """Profile one row: in the CUDA profiler's range on a GPU, or else into a cProfile file."""
    assert settings.profile_dir is not None
    if workload.binding.device.framework == "cupy":
        _run_in_cuda_profiler(workload, settings.repeat or 1, row)
        measurement.warnings.append("profiling: this is wall time, and a profiler may inflate it")
        return
    fitting = max(1, min(_MOST_PROFILED_CALLS, round(_PROFILED_SECONDS / median(measurement.wall))))
    path = _profile_file(settings.profile_dir, row)
    python_profile(workload, settings.repeat or fitting).dump_stats(path)
    measurement.profile = f"{path.parent.name}/{path.name}"


def _profile_file(folder: Path, row: str) -> Path:
    # The digest keeps apart rows whose names differ only in characters that a file cannot have.
    digest = hashlib.sha256(row.encode(errors="replace")).hexdigest()[:8]
    readable = re.sub(r"[^A-Za-z0-9.=-]+", "_", row.rpartition("::")[2]).strip("_")[:120]
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{readable}-{digest}.prof"


def _run_in_cuda_profiler(workload: Workload, calls: int, row: str) -> None:
    """Make `calls` calls in the profiler's range. Restoring and flushing stay outside it."""
    import cupy

    for _ in range(calls):
        workload.reset()
        workload.synchronize()
        cupy.cuda.profiler.start()
        cupy.cuda.nvtx.RangePush("kernbench")
        cupy.cuda.nvtx.RangePush(row)
        try:
            workload.calls[0]()
            workload.synchronize()
        finally:
            cupy.cuda.nvtx.RangePop()
            cupy.cuda.nvtx.RangePop()
            cupy.cuda.profiler.stop()
