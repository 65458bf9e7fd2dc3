"""Opening a worker's device, and taking turns on a GPU with the other workers."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from kernbench.devices.base import Device
from kernbench.devices.registry import Registry
from kernbench.problems.worker.link import SupervisorLink
from kernbench.tensors.factory import Tensors

# A check's float64 copies and temporaries take about this many times a plain call's memory.
_ROOM = 16
# With less than this share free, a library may fail in ways that do not speak of memory.
_NEARLY_FULL = 0.05


class DeviceTurns:
    """Workers share a GPU while they check, as far as its memory goes, and time on it alone."""

    def __init__(self, link: SupervisorLink) -> None:
        self._link, self._has_it_alone, self._part = link, False, 0.0
        self._name = link.task.options.device or ("cuda" if torch.cuda.is_available() else "cpu")
        self._gpu = None if self._name.endswith("cpu") else self._name
        self._index: int | None = None
        kind, _, named = self._name.removeprefix("torch:").partition(":")
        if kind == "cuda" and torch.cuda.is_available():
            index = int(named) if named else link.local_rank % torch.cuda.device_count()
            if index < torch.cuda.device_count():
                # Its number would not do, since each worker may see other GPUs.
                self._index, self._gpu = index, str(torch.cuda.get_device_properties(index).uuid)
        self._device: Device | None = None

    def open(self) -> Device:
        """Open the device within a turn, since that would disturb another worker's timing."""
        self.to_prepare()
        device = Registry(local_rank=self._link.local_rank).get(self._name)
        Tensors.on(device).using("torch")
        if self._index is not None:
            torch.cuda.set_device(self._index)
        self._device = device
        return device

    def to_prepare(self) -> None:
        self._wait(0.0)

    def to_check(self) -> None:
        self._wait(self._part)

    def to_time(self) -> None:
        self._wait(None)

    @contextmanager
    def gauging(self) -> Iterator[None]:
        """Around a plain call, whose peak of memory says what checking it will need."""
        if self._index is None:
            yield
            return
        torch.cuda.reset_peak_memory_stats(self._index)
        yield
        total = torch.cuda.get_device_properties(self._index).total_memory
        self._part = _ROOM * torch.cuda.max_memory_allocated(self._index) / total

    @property
    def is_shared(self) -> bool:
        return self._gpu is not None and not self._link.is_alone

    @property
    def is_nearly_full(self) -> bool:
        if self._index is None or self._device is None or self._device.fault():
            return False
        free, total = torch.cuda.mem_get_info(self._index)
        return bool(free < _NEARLY_FULL * total)

    def _wait(self, part: float | None) -> None:
        part = None if self._link.is_alone else part
        if self._gpu is None or (self._has_it_alone and part is None):
            return
        if self._device:
            self._device.release_memory()
        self._has_it_alone = part is None
        self._link.wait_for_turn(self._gpu, part)
