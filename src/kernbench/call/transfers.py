"""Calls that start and end in pinned host memory, for `transfers=`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import Any

import cupy
import numpy as np

from kernbench.arrays import dtypes, frameworks, tree
from kernbench.arrays.dtypes import Host
from kernbench.arrays.frameworks.base import Layout
from kernbench.call.binding import Binding
from kernbench.devices import streams
from kernbench.errors import UsageError
from kernbench.tensors.slots import Slot
from kernbench.tensors.tracking import Role
from kernbench.tensors.variations import Draw


class TransferBinding(Binding):
    """Each call serves `requests` in a row: inputs up on io, the kernel on exec, outputs down.

    With several, the copies land in buffers of their own, so that they can overlap the kernel.
    """

    def __init__(self, requests: int, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._streams = self.device.active_streams or self.device.streams()
        self._exec, self._io = self._streams.exec, self._streams.io
        varying = (slot for slot in self.arguments.inputs if slot.role is Role.INPUT and slot.size)
        self._sent = [slot for slot in varying if _is_on_gpu(self.arrays[slot])]
        self._inputs = [_dense_layout(self.arrays[slot], slot.label) for slot in self._sent]
        self._sources = list(map(_pinned_like, self._inputs))
        self._requests = requests
        self._staging: list[list[Any]] = []
        self._landings = [[layout.address for layout in self._inputs]]
        self._received: dict[tuple[int, int, Layout], Host] = {}

    def moved(self, array_of: Callable[[Slot], Any]) -> Binding:
        same = self.name, self.implementation, self.arguments, self.device
        return TransferBinding(self._requests, *same, array_of, **self._options)

    def load(self, draw: Draw) -> None:
        super().load(draw)
        for slot, source in zip(self._sent, self._sources, strict=True):
            source[...] = frameworks.to_host(self.arguments.values(slot))

    def poison_outputs(self, turn: int) -> None:
        """Poison the outputs and where the copies land, so that one not waited for shows."""
        for received in self._received.values():
            received.ravel(order="K").view(np.uint8)[:] = 0xFF
        for landing in self._landings:
            for address, source in zip(landing, self._sources, strict=True):
                # Integers may be indices.
                if dtypes.is_inexact(source.dtype):
                    cupy.cuda.runtime.memsetAsync(address, 0xFF, source.nbytes, self._exec.ptr)
        super().poison_outputs(turn)

    def outputs(self, returned: Any) -> Any:
        return returned

    def _prepared(self) -> Callable[..., Any]:
        if self._requests > 1:
            self._staging = [
                [cupy.empty(source.nbytes, np.uint8) for source in self._sources]
                for _ in range(self._requests)
            ]
            self._landings = [[buffer.data.ptr for buffer in each] for each in self._staging]
        kernel, outputs = super()._prepared(), super().outputs

        def serve(*args: Any, **kwargs: Any) -> Any:
            in_flight, received = [], []
            # So that events on exec enclose the uploads. In a check, it would pass the delay on.
            if not self._streams.is_holding_back:
                streams.order(self._exec, self._io)
            arrived = self._upload(0)
            for request, landing in enumerate(self._landings):
                self._await_upload(arrived)
                if self._staging:
                    for layout, address, source in zip(
                        self._inputs, landing, self._sources, strict=True
                    ):
                        _copy(layout.address, address, source.nbytes, self._exec)
                results = tree.rebuild(outputs(kernel(*args, **kwargs)), self._fit_to_send)
                in_flight.append(results)
                if request + 1 < self._requests:
                    arrived = self._upload(request + 1)
                self._await_kernel()
                received.append(self._download(results, request))
            streams.order(self._io, self._exec)
            self.first_of_several = received[0] if self._requests > 1 else None
            return received[-1]

        return serve

    def _upload(self, request: int) -> Any:
        for address, source in zip(self._landings[request], self._sources, strict=True):
            _copy(address, source.ctypes.data, source.nbytes, self._io)
        return self._io.record()

    def _await_upload(self, arrived: Any) -> None:
        self._exec.wait_event(arrived)

    def _await_kernel(self) -> None:
        streams.order(self._exec, self._io)

    def _fit_to_send(self, output: Any) -> Any:
        """The output, or a copy if it has gaps or the next request would overwrite it."""
        layout = frameworks.layout_of(output) if _is_on_gpu(output) else None
        if layout is None or (layout.is_dense and not self._staging):
            return output
        return frameworks.mutable_owner(output).clone(output)

    def _download(self, results: Any, request: int) -> Any:
        positions = count()

        def receive(output: Any) -> Any:
            if not _is_on_gpu(output):
                return output
            layout = _dense_layout(output, "the output")
            key = request, next(positions), replace(layout, address=0)
            if key not in self._received:
                self._received[key] = _pinned_like(layout)
            host = self._received[key]
            _copy(host.ctypes.data, layout.address, host.nbytes, self._io)
            return host

        return tree.rebuild(results, receive)


def _is_on_gpu(value: Any) -> bool:
    framework = frameworks.of(value)
    return framework is not None and framework.location(value) != "cpu"


def _dense_layout(array: Any, label: str) -> Layout:
    layout = frameworks.layout_of(array)
    if layout is None or not layout.is_dense:
        raise UsageError(
            f"transfers= cannot copy {label}; use CuPy or PyTorch arrays without gaps, "
            "or mark it with tensors.constant"
        )
    return layout


def _pinned_like(layout: Layout) -> Host:
    if 0 in layout.shape:
        return np.empty(layout.shape, layout.dtype)
    start, stop = layout.extent
    memory = cupy.cuda.alloc_pinned_memory(stop - start)
    return np.ndarray(layout.shape, layout.dtype, memory, strides=layout.strides)


def _copy(target: int, source: int, nbytes: int, stream: Any) -> None:
    runtime = cupy.cuda.runtime
    if nbytes:
        runtime.memcpyAsync(target, source, nbytes, runtime.memcpyDefault, stream.ptr)
