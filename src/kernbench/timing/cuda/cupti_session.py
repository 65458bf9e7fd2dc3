"""Attaching to CUPTI for its record of kernels, copies and memsets."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from kernbench.errors import first_line
from kernbench.timing.cuda.activity import WAIT, Activity
from kernbench.timing.timer import TimerUnfit

# CUPTI asks for more as it needs them; a megabyte takes 2 ms to hand over.
_BUFFER_BYTES = 1 << 16
_PROFILER_VARIABLES = (
    "CUDA_INJECTION64_PATH",
    "NV_COMPUTE_PROFILER_PERFWORKS_DIR",
    "NSYS_PROFILING_SESSION_ID",
    "NV_SANITIZER_INJECTION_PORT_BASE",
)
_KINDS = ("CONCURRENT_KERNEL", "MEMCPY", "MEMCPY2", "MEMSET", "SYNCHRONIZATION")
_records: list[Activity] = []


def why_unavailable() -> str | None:
    if any(name in os.environ for name in _PROFILER_VARIABLES):
        return "a profiler is attached to this process"
    torch = sys.modules.get("torch")
    if torch is not None and torch.autograd._profiler_enabled():
        return "torch.profiler is running"
    library = _library()
    return library if isinstance(library, str) else None


@contextmanager
def attached(synchronize: Callable[[], None]) -> Iterator[Callable[[], list[Activity]]]:
    """Trace while inside. Yields a function that hands over the records so far."""
    if reason := why_unavailable():
        raise TimerUnfit(reason)
    cupti = _library()
    kinds = [getattr(cupti.ActivityKind, name) for name in _KINDS]
    synchronize()
    try:
        cupti.activity_register_callbacks(lambda: (_BUFFER_BYTES, 0), _receive)
        for kind in kinds:
            cupti.activity_enable(kind)
    except Exception as error:  # noqa: BLE001 - a missing library is not a cuptiError
        raise TimerUnfit(f"CUPTI could not start: {first_line(error)}") from None
    try:
        yield _collect
    finally:
        # Launches stay slower until CUPTI is finalised. After a device fault none of this works.
        with suppress(Exception):
            synchronize()
            for kind in kinds:
                cupti.activity_disable(kind)
            cupti.activity_flush_all(1)
            cupti.finalize()
        _records.clear()


def _collect() -> list[Activity]:
    cupti, dropped = _library(), ctypes.c_size_t()
    cupti.activity_flush_all(1)
    cupti.activity_get_num_dropped_records(0, 0, ctypes.addressof(dropped))
    records = _records.copy()
    _records.clear()
    if dropped.value:
        raise TimerUnfit(f"the activity trace dropped {dropped.value} records")
    return records


def _receive(records: list[Any]) -> None:
    cupti = _library()
    for record in records:
        if record.kind == cupti.ActivityKind.CONCURRENT_KERNEL:
            name = record.name
        elif record.kind == cupti.ActivityKind.MEMSET:
            name = "memset"
        elif record.kind == cupti.ActivityKind.MEMCPY:
            name = f"memcpy {cupti.ActivityMemcpyKind(record.copy_kind).name}"
        elif record.kind == cupti.ActivityKind.MEMCPY2:
            name = "memcpy PTOP"
        elif record.kind == cupti.ActivityKind.SYNCHRONIZATION and _is_wait_of_host(record):
            name = WAIT
        else:
            continue
        _records.append(Activity(record.start, record.end, name, record.correlation_id))


def _is_wait_of_host(record: Any) -> bool:
    """Whether the host waited. One stream's waiting for another holds nothing up there."""
    return bool(record.type != _library().ActivitySynchronizationType.STREAM_WAIT_EVENT)


@cache
def _library() -> Any:
    """CUPTI's module, or as text why it cannot be had."""
    try:
        from cupti import cupti
    except ModuleNotFoundError:
        return "cupti-python is not installed"
    except Exception as error:  # noqa: BLE001 - a broken install fails in any way it likes
        return f"cupti-python does not load: {first_line(error)}"
    return cupti
