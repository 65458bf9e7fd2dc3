"""Reading a GPU's clocks and users through NVML. Nothing here changes a setting."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from uuid import UUID

# The NVML clock event bits that slow a busy GPU.
_THROTTLES = {
    0x04: "power cap",
    0x08: "hardware slowdown",
    0x20: "thermal (software)",
    0x40: "thermal (hardware)",
    0x80: "power brake",
}


class Monitor:
    def __init__(self, nvml: Any, bus_id: str, uuid: Callable[[], UUID]) -> None:
        nvml.nvmlInit()
        self._nvml = nvml
        self._card = nvml.nvmlDeviceGetHandleByPciBusId(bus_id)
        self.driver: str = nvml.nvmlSystemGetDriverVersion()
        self._max_sm_mhz = self._ask(nvml.nvmlDeviceGetMaxClockInfo, self._card, nvml.NVML_CLOCK_SM)
        self._instance = self._own_instance(uuid)

    def read(self) -> dict[str, Any]:
        """Read the card's present state. What it cannot report is None."""
        nvml = self._nvml
        reasons = self._ask(nvml.nvmlDeviceGetCurrentClocksEventReasons, self._card)
        processes = self._ask(nvml.nvmlDeviceGetComputeRunningProcesses, self._instance)
        return {
            "sm_mhz": self._ask(nvml.nvmlDeviceGetClockInfo, self._card, nvml.NVML_CLOCK_SM),
            "max_sm_mhz": self._max_sm_mhz,
            "memory_mhz": self._ask(nvml.nvmlDeviceGetClockInfo, self._card, nvml.NVML_CLOCK_MEM),
            "throttled": None if reasons is None else throttles(reasons),
            # Counted, not matched by id: in a container NVML reports the host's process ids.
            "other_processes": None if processes is None else max(0, len(processes) - 1),
        }

    def _own_instance(self, uuid: Callable[[], UUID]) -> Any:
        """The handle whose processes count: under MIG our instance's, and otherwise the card's."""
        nvml = self._nvml
        mode = self._ask(nvml.nvmlDeviceGetMigMode, self._card)
        if not mode or mode[0] != nvml.NVML_DEVICE_MIG_ENABLE:
            return self._card
        return self._ask(nvml.nvmlDeviceGetHandleByUUID, f"MIG-{uuid()}")

    def _ask(self, query: Callable[..., Any], subject: Any, *args: Any) -> Any:
        try:
            return None if subject is None else query(subject, *args)
        except self._nvml.NVMLError:
            return None


def throttles(reasons: int) -> list[str]:
    return [name for bit, name in _THROTTLES.items() if reasons & bit]


def monitor(bus_id: str, uuid: Callable[[], UUID]) -> Monitor | None:
    try:
        import pynvml
    except ImportError:
        return None
    try:
        return Monitor(pynvml, bus_id, uuid)
    except pynvml.NVMLError:
        return None
