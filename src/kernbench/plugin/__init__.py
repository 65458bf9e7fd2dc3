"""The pytest plugin.

Every pytest run loads this, so it holds only what pytest must know at the start. The rest loads
with the `Session`, when a test or an option first asks for kernbench.
"""

from kernbench.plugin.fixtures import kernbench, kerncheck
from kernbench.plugin.hooks import (
    pytest_addhooks,
    pytest_configure,
    pytest_generate_tests,
    pytest_load_initial_conftests,
    pytest_make_parametrize_id,
    pytest_sessionstart,
    pytest_terminal_summary,
)
from kernbench.plugin.options.command_line import pytest_addoption

__all__ = [
    "kernbench",
    "kerncheck",
    "pytest_addhooks",
    "pytest_addoption",
    "pytest_configure",
    "pytest_generate_tests",
    "pytest_load_initial_conftests",
    "pytest_make_parametrize_id",
    "pytest_sessionstart",
    "pytest_terminal_summary",
]
