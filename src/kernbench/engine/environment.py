"""The hardware and software that a row was measured on."""

from __future__ import annotations

import hashlib
import json
import os
import platform
import sys
from functools import cache
from typing import Any

from kernbench.devices import processor
from kernbench.devices.base import Device
from kernbench.support.limits import allowed_cores, cpu_quota
from kernbench.support.version import VERSION

_LIBRARIES = ("numpy", "numba", "cupy", "torch", "triton", "jax")


def describe(device: Device, threads: int | None) -> dict[str, Any]:
    loaded = {name: getattr(sys.modules.get(name), "__version__", None) for name in _LIBRARIES}
    return {
        **_device_facts(device),
        "host": processor.name(),
        "cores": len(allowed_cores()),
        "cpu_quota": cpu_quota(),
        "threads": threads,
        "tf32": _tf32() if device.location.startswith("cuda") else None,
        "versions": {
            "python": platform.python_version(),
            "kernbench": VERSION,
            **{name: str(version) for name, version in loaded.items() if version},
        },
    }


def key(environment: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(environment, sort_keys=True).encode()).hexdigest()[:12]


@cache
def _device_facts(device: Device) -> dict[str, Any]:
    return {"hardware": device.name, "driver": None, **device.describe()}


def _tf32() -> dict[str, bool]:
    """Which libraries may use TF32 for float32 matrix work."""
    state = {"cupy": os.environ.get("CUPY_TF32", "0") not in ("", "0")}
    if torch := sys.modules.get("torch"):
        from kernbench.arrays.frameworks.torch_arrays import allows_tf32

        backends = {"torch": torch.backends.cuda.matmul, "cudnn": torch.backends.cudnn}
        state |= {name: allows_tf32(backend) for name, backend in backends.items()}
    if "jax" in sys.modules:
        from kernbench.arrays.frameworks import jax_arrays

        state["jax"] = jax_arrays.allows_tf32()
    return dict.fromkeys(state, False) if os.environ.get("NVIDIA_TF32_OVERRIDE") == "0" else state
