"""A project's own defaults for the options: `[tool.kernbench]` in pyproject.toml."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from kernbench.config import options
from kernbench.errors import UsageError, unknown


def values(given: Mapping[str, Any], label: str, here: Path, root: Path) -> dict[str, Any]:
    """Checked options by name: those `given`, over the defaults of the project around `root`.

    `label` is a format that spells an option as its caller did. Given paths start from `here`.
    """
    checked = {
        name: options.ALL[name].read(value, label.format(name), here)
        for name, value in given.items()
        if value is not None
    }
    return {**defaults(root), **checked}


def defaults(folder: Path) -> Mapping[str, Any]:
    """The options in the nearest pyproject.toml that has the table, in `folder` or above it."""
    for path in (above / "pyproject.toml" for above in (folder, *folder.parents)):
        try:
            content = path.read_bytes()
        except OSError:
            continue
        # Another project's file is none of our business, even a broken one.
        if b"kernbench" in content and (found := _parsed(path, content)) is not None:
            return found
    return {}


@lru_cache(maxsize=8)
def _parsed(path: Path, content: bytes) -> Mapping[str, Any] | None:
    try:
        table = tomllib.loads(content.decode("utf-8-sig")).get("tool", {}).get("kernbench")
    except (ValueError, AttributeError) as error:
        raise UsageError(f"{path} cannot be read: {error}; make it valid TOML, in UTF-8") from None
    if table is None:
        return None
    try:
        return _checked(table, path.parent)
    except UsageError as error:
        raise UsageError(f"{path}, [tool.kernbench]: {error}") from None


def _checked(table: Any, folder: Path) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise UsageError("this is not a table; write its name in single brackets")
    found = {}
    for key, value in table.items():
        name = key.replace("_", "-")
        if name not in options.ALL:
            raise UsageError(unknown("key", key, options.ALL))
        if name in found:
            raise UsageError(f"{name} appears twice; keep one")
        found[name] = options.ALL[name].read(value, key, folder)
    return found
