"""Counting the device memory that a framework hands out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any


class Counter(ABC):
    """`peak` is the most held at once, of what was allocated while counting."""

    held = peak = 0

    @abstractmethod
    def counting(self) -> AbstractContextManager[None]: ...


class CupyCounter(Counter):
    """Sees every memory pool, private ones too."""

    def __init__(self, cupy: Any) -> None:
        self._sizes: dict[int, int] = {}
        handlers = {"malloc_postprocess": self._allocated, "free_postprocess": self._freed}
        self._hook = type("Hook", (cupy.cuda.MemoryHook,), {"name": "kernbench", **handlers})()

    @contextmanager
    def counting(self) -> Iterator[None]:
        with self._hook:
            yield

    def _allocated(self, *, mem_ptr: int, mem_size: int, **_: object) -> None:
        if mem_ptr:
            self.held += mem_size - self._sizes.get(mem_ptr, 0)
            self._sizes[mem_ptr] = mem_size
            self.peak = max(self.peak, self.held)

    def _freed(self, *, mem_ptr: int, **_: object) -> None:
        self.held -= self._sizes.pop(mem_ptr, 0)


class TorchCounter(Counter):
    def __init__(self, backend: Any, index: int) -> None:
        self._backend, self._index = backend, index

    @contextmanager
    def counting(self) -> Iterator[None]:
        backend, index = self._backend, self._index
        backend.reset_peak_memory_stats(index)
        others = backend.memory_allocated(index) - self.held
        yield
        self.peak = max(self.peak, backend.max_memory_allocated(index) - others)
        self.held = max(0, backend.memory_allocated(index) - others)
