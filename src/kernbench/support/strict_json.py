"""Turning any test parameter into JSON that is the same in every run."""

from __future__ import annotations

import dataclasses
import enum
import functools
import hashlib
import json
import math
import re
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

_ADDRESS = re.compile(r"(?: at)? 0x[0-9a-fA-F]{6,}")
_LONGEST = 200
LONGEST_PARAMETER = 10_000
_DEEPEST = 20


def shortened(value: Any) -> Any:
    """A test's parameter as plain JSON, abridged if it is very long."""
    found = plain(value)
    text = found if isinstance(found, str) else json.dumps(found)
    return found if len(text) <= LONGEST_PARAMETER else abridged(text)


def in_name(value: Any) -> str:
    """A value as the name of a case or a configuration has it."""
    return f"({','.join(map(in_name, value))})" if isinstance(value, list | tuple) else str(value)


def abridged(text: str) -> str:
    return f"{text[:60]}...sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:16]}"


def plain(value: Any, depth: int = 0) -> Any:
    """Convert `value` to dicts, lists, strings, finite numbers, bools and None."""
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return float(value) if math.isfinite(value) else str(float(value))
    if depth > _DEEPEST:
        return "..."
    if isinstance(value, Mapping):
        return {str(plain(k, depth + 1)): plain(v, depth + 1) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((plain(item, depth + 1) for item in value), key=repr)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {f.name: plain(getattr(value, f.name), depth + 1) for f in dataclasses.fields(value)}
    if isinstance(value, functools.partial):
        return plain([value.func, *value.args, value.keywords], depth + 1)
    if callable(value) and isinstance(getattr(value, "__name__", None), str):
        return getattr(value, "__qualname__", value.__name__)
    if hasattr(value, "shape") and hasattr(value, "item") and hasattr(value, "dtype"):
        shape = tuple(value.shape)
        return f"{value.dtype} array of shape {shape}" if shape else plain(value.item(), depth + 1)
    return _ADDRESS.sub("", str(value))[:_LONGEST]
