"""Compiling kernels with Numba, and running them on one thread or several."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import FunctionType
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

LARGE = 1 << 20
"""Elements of work from which waking other threads pays."""

# Types of parameters. Compiled.entry converts the first three, and trusts that INDICES fits.
BOOLEAN, INTEGER, FLOAT, INDICES = numba.boolean, numba.intp, numba.float32, numba.int64[::1]
NOTHING = numba.none
_WHOLE = numba.types.Omitted(0), numba.types.Omitted(1)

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
        self._parameters = parameters
        self._dispatchers: list[Any] = []
        self.entry: Callable[..., bool] = self._compile_and_run
        """After the first call the machine code itself, without Numba's search for a signature.

        It ignores `part` and `parts` and does all the work, since reading them slows a short call.
        """

    def _compile(self, *, nogil: bool) -> Callable[..., bool]:
        original = self._function
        signature = BOOLEAN(*self._parameters, *((INTEGER, INTEGER) if nogil else _WHOLE))
        function = FunctionType(
            original.__code__, original.__globals__, closure=original.__closure__
        )
        # Numba names its cache files after this, and does not tell options apart within one.
        function.__qualname__ = original.__qualname__ + ("_nogil" if nogil else "")
        jit = functools.partial(numba.njit, signature, nogil=nogil, **_OPTIONS)
        try:
            dispatcher = jit(cache=True)(function)
        except RuntimeError:  # No folder is writable, so compile in every process.
            dispatcher = jit()(function)
        self._dispatchers.append(dispatcher)  # It owns the machine code.
        entry: Callable[..., bool] = dispatcher.get_overload(signature)
        return entry

    def _compile_and_run(self, *args: Any) -> bool:
        self.entry = self._compile(nogil=False)
        return self.entry(*args)

    @functools.cached_property
    def _without_gil(self) -> Callable[..., bool]:
        """A second build that releases the GIL, which would slow a short call down."""
        return self._compile(nogil=True)

    def threaded(self, *args: Any) -> bool:
        """Run `entry`'s work, divided among as many threads as Numba is set to use."""
        entry = self._without_gil
        if (threads := _thread_count()()) == 1:
            return entry(*args)
        own, *rest = [(*args[:-2], part, threads) for part in range(threads)]
        others = [_pool(os.getpid()).submit(entry, *call) for call in rest]
        return all([entry(*own), *(other.result() for other in others)])

    def sized(self, work: int) -> Callable[..., bool]:
        """The way to run this many elements. The shortest kernels spell it out, to save a call."""
        return self.entry if work < LARGE else self.threaded


def compiled(*parameters: Any) -> Callable[[Callable[..., bool]], Compiled]:
    return lambda function: Compiled(function, parameters)


@functools.cache
def _thread_count() -> Callable[[], int]:
    """Compile a query of Numba's thread count. From Python it would take two slow locks."""
    count: Callable[[], int] = numba.njit(lambda: numba.get_num_threads())
    return count


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """The pool of threads of one `process`, since threads do not survive a fork.

    `parallel=True` would take far longer to compile, and slow the small calls down.
    """
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, "kernbench")


@inline
def share(count: int, unit: int, part: int, parts: int) -> tuple[int, int]:
    """This part's range of `count` items, cut at multiples of `unit`."""
    if parts == 1:
        return 0, count
    each = (count + unit * parts - 1) // (unit * parts) * unit
    return min(part * each, count), min((part + 1) * each, count)
