"""Telling a baseline's rows that are gone from those that this run merely did not ask for."""

from __future__ import annotations

from collections.abc import Mapping
from fnmatch import fnmatch
from functools import cache

import pytest

from kernbench.plugin.options.command_line import case_sizes
from kernbench.plugin.stash_keys import OPTIONS
from kernbench.results import node_ids
from kernbench.results.row import Row


def among(rows: Mapping[str, Row], session: pytest.Session, deselected: set[str]) -> list[str]:
    """Name those of a baseline's `rows` that this run would have made, had nothing changed."""
    config, sizes = session.config, case_sizes(session.config)
    devices = [name.lower() for name in config.stash[OPTIONS].get("device", [])]
    selected = {item.nodeid for item in session.items}
    functions = set(map(node_ids.function, selected))
    passed_over = set(map(node_ids.function, deselected)) - functions
    here = config.invocation_params.dir
    asked = [
        ((here / path).resolve(), inner)
        for path, _, inner in (a.partition("::") for a in config.args)
    ]
    ignored = [(here / path).resolve() for path in config.getoption("ignore") or ()]
    globs = [str(here / pattern) for pattern in config.getoption("ignore_glob") or ()]
    # These leave out whole files before anything is collected or deselected.
    picks_by_history = config.getoption("lf", False) or config.getoption("stepwise", False)

    @cache
    def is_searched(function: str) -> bool:
        module, _, name = function.partition("::")
        path = (config.rootpath / module).resolve()
        if any(fnmatch(str(each), glob) for each in (path, *path.parents) for glob in globs):
            return False
        named = (
            path.is_relative_to(p) and f"{name}::".startswith(inner and f"{inner}::")
            for p, inner in asked
        )
        # A file that no longer exists cannot be named, as when the shell expands test_*.py.
        return (any(named) or not path.exists()) and not any(map(path.is_relative_to, ignored))

    def is_expected(row: Row) -> bool:
        if row.test in selected:
            return True
        function = node_ids.function(row.test)
        if picks_by_history or row.test in deselected or function in passed_over:
            return False
        if devices and not row.is_plain and row.record.device.lower() not in devices:
            return False
        if row.record.sizes not in ("", sizes) and function in functions:
            return False
        return is_searched(function)

    return [name for name, row in rows.items() if is_expected(row)]
