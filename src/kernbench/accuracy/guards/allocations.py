"""Guards around the arrays that a kernel's wrapper allocates, such as its output."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np

from kernbench.accuracy.verdict import Wrong
from kernbench.arrays import frameworks
from kernbench.call.binding import Binding
from kernbench.support import overriding
from kernbench.tensors.guards import GUARD_BYTES

# Neither a zero nor a NaN nor a small integer, which are what stray stores mostly write.
_BAND = np.resize(np.array([0xB7, 0x5D, 0xC3], np.uint8), GUARD_BYTES)
# Each is kept until the call has ended, so only the first ones are guarded.
_MOST_ARRAYS, _SHARE_OF_MEMORY = 256, 1 / 4
_NUMPY_FACTORIES = [
    name + ending for name in ("empty", "zeros", "ones", "full") for ending in ("", "_like")
]


class GuardedAllocations:
    def __init__(self, binding: Binding) -> None:
        self._binding, self._made = binding, list[tuple[Any, str]]()
        self._room = _SHARE_OF_MEMORY * (binding.device.free_bytes() or math.inf)

    @contextmanager
    def placed(self) -> Iterator[None]:
        binding = self._binding
        factories = {name: partial(self._in_numpy, getattr(np, name)) for name in _NUMPY_FACTORIES}
        with ExitStack() as stack:
            stack.enter_context(overriding.for_users(np, factories, binding.implementation.fn))
            if binding.device.framework == "cupy":
                cuda = sys.modules["cupy"].cuda
                stack.enter_context(
                    cuda.using_allocator(partial(self._in_cupy, cuda.get_allocator()))
                )
            if any(frameworks.owner(array).name == "torch" for array in binding.arrays.values()):
                from kernbench.accuracy.guards import torch_allocations

                stack.enter_context(torch_allocations.guarded(self._guarded))
            yield

    def require_intact(self) -> None:
        for raw, words in self._made:
            for band, side in (
                (raw[-GUARD_BYTES:], "past the end"),
                (raw[:GUARD_BYTES], "before the start"),
            ):
                if count := np.count_nonzero(frameworks.to_host(band) != _BAND):
                    raise Wrong(f"it wrote {count} byte(s) {side} of {words} that it allocated")

    def _guarded(self, allocate: Callable[[int], Any], nbytes: int, words: str) -> Any:
        """Bytes with a band on either side of so many, or None if those are to go unguarded."""
        if not nbytes or len(self._made) == _MOST_ARRAYS or nbytes > self._room:
            return None
        self._room -= nbytes
        raw = allocate(nbytes + 2 * GUARD_BYTES)
        for band in (raw[:GUARD_BYTES], raw[-GUARD_BYTES:]):
            frameworks.mutable_owner(raw).write(band, _BAND)
        self._made.append((raw, words))
        return raw

    def _in_numpy(self, factory: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        array = factory(*args, **kwargs)
        # Only an array that owns its memory can be resized.
        is_spared = "resize" in sys._getframe(1).f_code.co_names
        if is_spared or type(array) is not np.ndarray or array.dtype.hasobject:
            return array
        words = f"a {array.dtype} array of shape {array.shape}"
        if (raw := self._guarded(_host_bytes, array.nbytes, words)) is None:
            return array
        guarded = np.ndarray(array.shape, array.dtype, raw, GUARD_BYTES, array.strides)
        guarded[...] = array
        return guarded

    def _in_cupy(self, allocate: Callable[[int], Any], nbytes: int) -> Any:
        cupy = sys.modules["cupy"]

        def as_bytes(count: int) -> Any:
            return cupy.ndarray(count, np.uint8, allocate(count))

        if cupy.cuda.get_current_stream().is_capturing():
            return allocate(nbytes)
        with cupy.cuda.using_allocator(allocate):
            raw = self._guarded(as_bytes, nbytes, f"an array of {nbytes:,} bytes")
        return allocate(nbytes) if raw is None else raw.data + GUARD_BYTES


def _host_bytes(count: int) -> Any:
    return np.ndarray(count, np.uint8)
