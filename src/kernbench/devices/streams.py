"""Which CUDA streams run the kernels, and which carries its copies."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import cycle
from typing import Any, Protocol

import cupy
import numpy as np

from kernbench.devices import instruments
from kernbench.errors import UsageError

_POOL = 6


class StreamOwner(Protocol):
    index: int
    active_streams: Streams | None

    @property
    def location(self) -> str: ...

    def synchronize(self) -> None: ...


class Streams:
    """What `device.streams(...)` returns. Inside its `with`, `exec` is the current stream."""

    def __init__(self, device: StreamOwner, exec: Any, io: Any, multi: bool) -> None:
        self._device = device
        supplied = [role for role, given in (("exec", exec), ("io", io)) if given is not None]
        self.name = "multi" if multi else "+".join(supplied) or "default"
        if self.name == "default":
            self.exec = self.io = cupy.cuda.get_current_stream(device.index)
            self.pool = [self.exec]
        else:
            own_io, own_exec, *others = _own_streams(device.index)
            self.exec = own_exec if exec is None else self._adopt("exec", exec)
            self.io = own_io if io is None else self._adopt("io", io)
            self.pool = [self.exec, *others] if multi else [self.exec]
        self.is_holding_back = False
        self._exits: list[ExitStack] = []

    def __enter__(self) -> Streams:
        # The new streams do not wait for the old one, which may still be filling the arguments.
        self._device.synchronize()
        with ExitStack() as stack:
            stack.enter_context(self.current())
            stack.callback(setattr, self._device, "active_streams", self._device.active_streams)
            self._device.active_streams = self
            self._exits.append(stack.pop_all())
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        with self._exits.pop():
            if kind is None:
                self._device.synchronize()

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make `exec` the current stream of CuPy, and of PyTorch if that has been imported."""
        with ExitStack() as stack:
            if self.name != "default":
                _use(self.exec, self._device.index, stack)
            yield

    def spread(self, *branches: Callable[[], Any]) -> list[Any]:
        """Deal independent pieces of work out to the pool. The current stream waits for all."""
        origin, results = cupy.cuda.get_current_stream(), []
        others = [s for s in self.pool[1:] if s.ptr != origin.ptr][: max(0, len(branches) - 1)]
        for stream in others:
            order(origin, stream)
        for branch, stream in zip(branches, cycle([origin, *others])):
            with ExitStack() as stack:
                if stream is not origin:
                    _use(stream, self._device.index, stack)
                results.append(branch())
        for stream in others:
            order(stream, origin)
        return results

    @property
    def concurrent(self) -> dict[str, Any]:
        """The streams by name, if there are several that could run ahead of each other."""
        named = {"io": self.io, "exec": self.exec}
        named |= {f"pool[{index}]": stream for index, stream in enumerate(self.pool) if index}
        return named if self.io.ptr != self.exec.ptr else {}

    @contextmanager
    def holding_back(self, name: str, seconds: float) -> Iterator[None]:
        stream, spin = self.concurrent[name], instruments.kernel("spin")
        spin(*instruments.ONE_THREAD, (np.uint64(1e9 * seconds),), stream=stream)
        self.is_holding_back = True
        try:
            yield
        finally:
            self.is_holding_back = False

    def _adopt(self, role: str, stream: Any) -> Any:
        if not isinstance(stream, cupy.cuda.Stream | cupy.cuda.ExternalStream):
            if not hasattr(stream, "__cuda_stream__"):
                raise UsageError(
                    f"{role}= is a {type(stream).__name__}; pass cupy.cuda.Stream(), "
                    "or another library's stream that has __cuda_stream__"
                )
            stream = cupy.cuda.Stream.from_external(stream)
        if stream.device_id not in (-1, self._device.index):
            raise UsageError(
                f"{role}= is a stream of GPU {stream.device_id}, but the call runs on "
                f"{self._device.location}; create the stream on that GPU"
            )
        return stream


def order(first: Any, then: Any) -> None:
    """Make what is queued on `then` from now on wait for what `first` holds now."""
    if first.ptr != then.ptr:
        then.wait_event(first.record())


@cache
def _own_streams(index: int) -> list[Any]:
    """A GPU's streams, made once: the frameworks keep freed memory apart for every stream."""
    with cupy.cuda.Device(index):
        return [cupy.cuda.Stream(non_blocking=True) for _ in range(1 + _POOL)]


def _use(stream: Any, index: int, stack: ExitStack) -> None:
    stack.enter_context(stream)
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_available():
        cuda = torch.cuda
        same = cuda.ExternalStream(stream.ptr, index) if stream.ptr else cuda.default_stream(index)
        stack.enter_context(cuda.stream(same))
