"""Counting the device memory that a framework hands out."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol


class Counter(Protocol):
    """Counts allocated bytes from an arbitrary origin, so that only differences have meaning."""

    def counting(self) -> AbstractContextManager[Any]: ...

    def restart(self) -> int:
        """Forget the peak, and return what is held now."""

    def peak(self) -> int: ...


class CupyCounter:
    """Counts the allocations of every memory pool of CuPy, private ones too."""

    def __init__(self, cupy: Any) -> None:
        self._held = self._peak = 0
        handlers = {"malloc_postprocess": self._allocated, "free_postprocess": self._freed}
        self._hook: AbstractContextManager[Any]
        self._hook = type("Hook", (cupy.cuda.MemoryHook,), {"name": "kernbench", **handlers})()
        self._ours: set[int] = set()

    def counting(self) -> AbstractContextManager[Any]:
        return self._hook

    def restart(self) -> int:
        self._peak = self._held
        return self._held

    def peak(self) -> int:
        return self._peak

    def _allocated(self, *, mem_ptr: int, mem_size: int, **_: object) -> None:
        if mem_ptr:
            self._ours.add(mem_ptr)
            self._held += mem_size
            self._peak = max(self._peak, self._held)

    def _freed(self, *, mem_ptr: int, mem_size: int, **_: object) -> None:
        if mem_ptr in self._ours:
            self._ours.remove(mem_ptr)
            self._held -= mem_size


class TorchCounter:
    def __init__(self, backend: Any, index: int) -> None:
        self._backend, self._index = backend, index

    def counting(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def restart(self) -> int:
        self._backend.reset_peak_memory_stats(self._index)
        return int(self._backend.memory_allocated(self._index))

    def peak(self) -> int:
        return int(self._backend.max_memory_allocated(self._index))
