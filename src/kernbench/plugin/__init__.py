"""The pytest plugin.

Every pytest run loads this, so it holds only what pytest must know at the start. The rest loads
with the `Session`, when a test or an option first asks for kernbench.
"""

# ruff: noqa: F401 - pytest finds hooks and fixtures among the names of this module
from kernbench.plugin.fixtures import kernbench, kerncheck
from kernbench.plugin.hooks import (
    pytest_addhooks,
    pytest_collection_modifyitems,
    pytest_configure,
    pytest_generate_tests,
    pytest_load_initial_conftests,
    pytest_make_parametrize_id,
    pytest_sessionstart,
)
from kernbench.plugin.options.command_line import pytest_addoption
