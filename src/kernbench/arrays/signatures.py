"""What parameters a kernel or a reference takes."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from kernbench.arrays import modules


def positional_names(fn: Callable[..., Any]) -> list[str]:
    return [p.name for p in parameters(fn) or () if p.kind <= p.POSITIONAL_OR_KEYWORD]


def parameters(fn: Callable[..., Any]) -> list[inspect.Parameter] | None:
    """The parameters of a function or a module, or None if it is compiled and does not say."""
    fn = getattr(modules.behind(fn), "forward", fn) if modules.is_module(fn) else fn
    try:
        return list(inspect.signature(fn).parameters.values())
    except (TypeError, ValueError):
        return None
