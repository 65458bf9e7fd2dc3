"""What the plugin's parts keep in pytest's config for each other."""

from __future__ import annotations

from typing import Any

import pytest

ARGUMENTS = pytest.StashKey[list[str]]()
"""The command line with its addopts, to tell an option that was typed from a default."""
WITHHELD = pytest.StashKey[dict[str, Any]]()
"""Options that were hidden from pytest-benchmark, because we act on them in its place."""
VALUES = pytest.StashKey[dict[str, Any]]()
"""Our checked options by name: the command line's, over the project's."""
WAS_STRESSED = "kernbench_was_stressed"
"""An attribute of the report of a test that checked a kernel, so that it travels under xdist."""
