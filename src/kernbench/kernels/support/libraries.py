"""The optional libraries, none of which is needed to import the catalogue."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import Any


class _OnFirstUse:
    """A module that is imported when first used, and costs a call nothing afterwards."""

    def __init__(self, name: str) -> None:
        self._module_name = name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Tools that inspect a module's globals must not import it.
            raise AttributeError(name)
        value = getattr(import_module(self._module_name), name)
        setattr(self, name, value)
        return value


cupy: Any = _OnFirstUse("cupy")
torch: Any = _OnFirstUse("torch")


@cache
def has_numba() -> bool:
    try:
        import_module("numba")
    except ImportError:  # Also how Numba refuses a NumPy that is newer than it knows.
        return False
    return True
