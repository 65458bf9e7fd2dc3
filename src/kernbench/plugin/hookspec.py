"""Hooks that other plugins and conftest files may implement."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from kernbench.devices.base import Device


@pytest.hookspec
def pytest_kernbench_devices(config: pytest.Config) -> list[Device] | None:
    """Return further usable devices. They join the default ones, and can be asked for by name."""
