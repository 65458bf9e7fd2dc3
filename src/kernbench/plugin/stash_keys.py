"""What the plugin's parts keep in pytest's config for each other."""

from __future__ import annotations

from typing import Any

import pytest

ARGUMENTS = pytest.StashKey[list[str]]()
"""The command line with its addopts, to tell an option that was typed from a default."""
WITHHELD = pytest.StashKey[dict[str, Any]]()
"""Options that were hidden from pytest-benchmark, because we act on them in its place."""
OPTIONS = pytest.StashKey[dict[str, Any]]()
"""Our checked options by name: the command line's, over the project's."""
WAS_STRESSED = "kernbench_was_stressed"
"""An attribute of the report of a test that checked a kernel, so that it travels under xdist."""
SUPERVISOR = pytest.StashKey[dict[str, Any]]()
"""In an isolated worker: what its supervisor has handed it."""
ROWS, STATUS = "kernbench_rows", "kernbench_status"
"""Attributes of a report: the packed rows of its test, and the kind of its failure."""
BASELINE = "kernbench_baseline"


def inherited(config: pytest.Config) -> dict[str, Any] | None:
    """What a worker, ours or xdist's, was given. None in the process that concludes the run."""
    return config.stash.get(SUPERVISOR, getattr(config, "workerinput", None))
