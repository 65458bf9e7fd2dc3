"""Check tensor kernels against a NumPy reference and time them, inside pytest."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernbench import kernels
    from kernbench.devices.base import Device
    from kernbench.errors import AccuracyError, DeviceError, KernbenchError, UsageError
    from kernbench.implementation import Implementation
    from kernbench.kernel import Kernel
    from kernbench.native_function import native
    from kernbench.results.result import Result
    from kernbench.suite.case import Case
    from kernbench.tensors.factory import Tensors

__version__ = "0.1.0"
__all__ = [
    "AccuracyError",
    "Case",
    "Device",
    "DeviceError",
    "Implementation",
    "KernbenchError",
    "Kernel",
    "Result",
    "Tensors",
    "UsageError",
    "kernels",
    "native",
]

# Names load on first use, because every pytest run imports this package.
_HOMES = {
    "AccuracyError": "errors",
    "Case": "suite.case",
    "Device": "devices.base",
    "DeviceError": "errors",
    "Implementation": "implementation",
    "KernbenchError": "errors",
    "Kernel": "kernel",
    "Result": "results.result",
    "Tensors": "tensors.factory",
    "UsageError": "errors",
    "native": "native_function",
}


def __getattr__(name: str) -> Any:
    if name == "kernels":
        return import_module("kernbench.kernels")
    if name not in _HOMES:
        raise AttributeError(f"module 'kernbench' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"kernbench.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
