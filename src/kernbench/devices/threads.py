"""Fixing the number of threads that BLAS, OpenMP, Numba and PyTorch use."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from kernbench.support.limits import found_thread_limits


@contextmanager
def fixed(count: int) -> Iterator[None]:
    """Limit the libraries loaded so far to `count` threads, and restore their settings after."""
    with ExitStack() as stack:
        controller = _controller(len(sys.modules))
        found = [library.num_threads for library in controller.lib_controllers]
        # These two are asked first, as they would report the limit set through OpenMP below.
        for name in ("torch", "numba"):
            if library := sys.modules.get(name):
                found.append(library.get_num_threads())
                stack.callback(library.set_num_threads, found[-1])
                most = library.config.NUMBA_NUM_THREADS if name == "numba" else count
                library.set_num_threads(min(count, most))
        stack.enter_context(controller.limit(limits=count))
        found_thread_limits.append(min(filter(None, found), default=sys.maxsize))
        stack.callback(found_thread_limits.pop)
        yield


def can_fix(count: int) -> bool:
    """Whether NumPy can be held to `count` threads. Accelerate heeds only an early variable."""
    return _numpy_blas() != "accelerate" or os.environ.get("VECLIB_MAXIMUM_THREADS") == str(count)


@cache
def _numpy_blas() -> str:
    return str(
        np.show_config("dicts").get("Build Dependencies", {}).get("blas", {}).get("name")
    ).lower()


@lru_cache(maxsize=1)
def _controller(modules_loaded: int) -> Any:
    """Find the thread pools. That takes milliseconds, so it is redone only after an import."""
    return ThreadpoolController()
