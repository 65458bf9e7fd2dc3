"""Compiling kernels with Numba, and running them on one thread or several."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

LARGE = 1 << 20
"""Elements of work from which waking other threads pays."""

# Types of parameters. Compiled.entry converts the first three, and trusts that INDICES fits.
BOOLEAN, INTEGER, FLOAT, INDICES = numba.boolean, numba.intp, numba.float32, numba.int64[::1]

# Kernels allocate nothing, so they need no reference counting.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def inline(function: F) -> F:
    """A helper that is compiled into the kernels that call it."""
    register_jitable(forceinline=True, **_OPTIONS)(function)
    return function


def subroutine(function: F) -> F:
    """A helper that is too long to repeat at every call."""
    register_jitable(**_OPTIONS)(function)
    return function


class Compiled:
    """A kernel that is compiled when first called, and kept on disk.

    Its last two parameters are `part` and `parts`, the share of the work to do. It returns
    whether it took the arguments, and writes nothing if it did not.
    """

    def __init__(self, function: Callable[..., bool], parameters: tuple[Any, ...]) -> None:
        self._function = function
        self._signature = BOOLEAN(*parameters, INTEGER, INTEGER)
        self.entry: Callable[..., bool] = self._compile_and_run
        """After the first call the machine code itself, without Numba's search for a signature."""

    @functools.cached_property
    def dispatcher(self) -> Any:
        """Numba's own object, which has `inspect_asm`."""
        jit = functools.partial(numba.njit, self._signature, nogil=True, **_OPTIONS)
        try:
            return jit(cache=True)(self._function)
        except RuntimeError:  # No folder is writable, so compile in every process.
            return jit()(self._function)

    def _compile_and_run(self, *args: Any) -> bool:
        entry: Callable[..., bool] = self.dispatcher.get_overload(self._signature)
        self.entry = entry
        return entry(*args)

    def threaded(self, *args: Any) -> bool:
        """As `entry`, with the share divided among as many threads as Numba is set to use."""
        if (threads := numba.get_num_threads()) == 1:
            return self.entry(*args)
        entry, (*given, part, parts) = self.dispatcher.get_overload(self._signature), args
        own, *rest = [(*given, part * threads + each, parts * threads) for each in range(threads)]
        others = [_pool(os.getpid()).submit(entry, *call) for call in rest]
        return all([entry(*own), *(other.result() for other in others)])

    def sized(self, work: int) -> Callable[..., bool]:
        """The way to run this many elements. The shortest kernels spell it out, to save a call."""
        return self.entry if work < LARGE else self.threaded


def compiled(*parameters: Any) -> Callable[[Callable[..., bool]], Compiled]:
    return lambda function: Compiled(function, parameters)


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork.

    `parallel=True` would triple the time to compile and slow the small calls down.
    """
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, "kernbench")


@inline
def share(count: int, unit: int, part: int, parts: int) -> tuple[int, int]:
    """This part's range of `count` items, cut at multiples of `unit`."""
    if parts == 1:
        return 0, count
    each = (count + unit * parts - 1) // (unit * parts) * unit
    return min(part * each, count), min((part + 1) * each, count)
