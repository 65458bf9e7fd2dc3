"""Reading the marker `@pytest.mark.kernbench(...)`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pytest

from kernbench.devices.registry import Registry
from kernbench.errors import UsageError, unknown

_ARGUMENTS = ("kernel", "devices")


@dataclass(frozen=True)
class Marker:
    kernel: str | None
    devices: list[str] | None

    def allows(self, device: str) -> bool:
        return self.devices is None or bool({device, device.partition(":")[0]} & {*self.devices})


def read(node: pytest.Item, registry: Registry) -> Marker:
    """Give a test's marker, merged over those of its class and its module."""
    given: dict[str, Any] = {}
    for mark in node.iter_markers("kernbench"):
        if mark.args:
            raise UsageError(f"the kernbench marker takes keywords; write kernel={mark.args[0]!r}")
        for key in mark.kwargs:
            if key not in _ARGUMENTS:
                raise UsageError(unknown("kernbench marker argument", key, _ARGUMENTS))
        given = {**mark.kwargs, **given}
    kernel, devices = given.get("kernel"), given.get("devices")
    kernel = getattr(kernel, "name", kernel)
    if not isinstance(kernel, str | None):
        raise UsageError(f"the marker's kernel= is {kernel!r}; give its name in the suite file")
    if isinstance(devices, str):
        devices = devices.split(",")
    if devices is not None and not (isinstance(devices, list | tuple) and devices):
        raise UsageError(f"the marker's devices= is {devices!r}; give a list, such as ['cuda']")
    return Marker(kernel, devices and list(map(registry.known_name, devices)))
