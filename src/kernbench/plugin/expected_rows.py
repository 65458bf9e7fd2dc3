"""Telling a baseline's rows that are gone from those that this run merely did not ask for."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import pytest

from kernbench.plugin import choices
from kernbench.results.saved_run import SavedRow


def among(rows: Mapping[str, SavedRow], session: pytest.Session, deselected: set[str]) -> list[str]:
    config, chosen = session.config, choices.choices(session.config)
    selected = {item.nodeid for item in session.items}
    functions = {_function(test) for test in selected}
    passed_over = {_function(test) for test in deselected} - functions
    resized = chosen.level != "default" or chosen.max_size or chosen.suite
    here = config.invocation_params.dir
    asked = [(here / arg).resolve() for arg in config.args if "::" not in arg]
    ignored = [(here / path).resolve() for path in config.getoption("ignore") or ()]

    @cache
    def is_searched(module: str) -> bool:
        path = (config.rootpath / module).resolve()
        return _under(path, asked) and not _under(path, ignored)

    def is_expected(row: SavedRow) -> bool:
        if row.test in selected:
            return True
        if row.test in deselected or _function(row.test) in passed_over:
            return False
        if row.device and chosen.devices and row.device not in map(str.lower, chosen.devices):
            return False
        if resized and _function(row.test) in functions:
            return False
        return is_searched(row.test.partition("::")[0])

    return [name for name, row in rows.items() if is_expected(row)]


def _function(test: str) -> str:
    return test.partition("[")[0]


def _under(path: Path, folders: list[Path]) -> bool:
    return any(map(path.is_relative_to, folders))
