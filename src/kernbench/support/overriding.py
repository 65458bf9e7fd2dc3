"""Giving the user's code a stand-in for a library's function, while the library keeps its own."""

from __future__ import annotations

import sys
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from types import ModuleType
from typing import Any

# They may keep their own functions, compare with them, or compile them.
_LIBRARIES = frozenset({"numpy", "ml_dtypes", "cupy", "cupyx", "torch", "jax", "scipy", "numba"})


def for_users(module: ModuleType, replacements: Mapping[str, Any], fn: object) -> ExitStack:
    """Until the stack closes, on this thread. The module of `fn` may import them by name."""
    stack, kind, real = ExitStack(), type(module), vars(module)
    thread, names = threading.get_ident(), getattr(getattr(fn, "forward", fn), "__globals__", {})
    looked_up = {
        name: property(partial(_looked_up, real[name], replacement, thread))
        for name, replacement in replacements.items()
    }
    stack.callback(setattr, module, "__class__", kind)
    module.__class__ = overridden = type("module", (kind,), looked_up)
    for name in looked_up:
        # A class lives until the next garbage collection, and would keep the stand-ins alive.
        stack.callback(delattr, overridden, name)
    by_id = {id(real[name]): replacement for name, replacement in replacements.items()}
    for name, value in [(name, value) for name, value in names.items() if id(value) in by_id]:
        stack.callback(names.__setitem__, name, value)
        names[name] = by_id[id(value)]
    return stack


def _looked_up(real: Any, replacement: Any, thread: int, _: object) -> Any:
    package = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
    return real if package in _LIBRARIES or threading.get_ident() != thread else replacement
