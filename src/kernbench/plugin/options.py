"""The command-line options."""

from __future__ import annotations

import os
from argparse import BooleanOptionalAction
from typing import Any

import pytest

from kernbench.config import project
from kernbench.config.options import OF_PYTEST
from kernbench.errors import UsageError

PREFIX = "--kernbench-"
OFF_IN_A_WORKER: dict[str, Any] = {
    **{name: [] for name in ("kernbench_verdicts", "kernbench_report")},
    **dict.fromkeys(("benchmark_compare_fail", "benchmark_save", "benchmark_autosave")),
    "benchmark_json": None,
}
"""What would make a worker write the files that are its supervisor's to write."""
_RUNNING_NO_TEST_HERE = ("numprocesses", "tx", "collectonly", "help", "version")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("kernbench", "checking and timing tensor kernels")
    for name, option in OF_PYTEST.items():
        if option.metavar is None:
            group.addoption(PREFIX + name, action=BooleanOptionalAction, help=option.help)
        else:
            how = {"action": option.action, "metavar": option.metavar}
            group.addoption(PREFIX + name, **how, help=option.help)


def given(config: pytest.Config) -> dict[str, Any]:
    """As typed, without the project's defaults."""
    typed = ((name, config.getoption(PREFIX + name)) for name in OF_PYTEST)
    return {name: value for name, value in typed if value is not None}


def read(config: pytest.Config) -> dict[str, Any]:
    typed, here = given(config), config.invocation_params.dir
    try:
        values = project.values(typed, PREFIX + "{}", here, config.rootpath)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None
    if "timeout" in typed and typed.get("isolate") is not False:
        values["isolate"] = True
    values.setdefault("isolate", "timeout" in values)
    # A project's default must not break the runs that it has no bearing on.
    if "gate" not in typed and not config.getoption("benchmark_compare", None):
        values.pop("gate", None)
    if "verdicts" not in typed and not values.get("gate"):
        values.pop("verdicts", None)
    if "report" not in typed and not _may_time(config):
        values.pop("report", None)
    return values


def foretell_isolation(early_config: pytest.Config) -> bool:
    """Whether this process will supervise a worker, as far as is known before conftests load."""
    known = vars(early_config.known_args_namespace)
    if os.name != "posix" or any(map(known.get, _RUNNING_NO_TEST_HERE)):
        return False
    try:
        defaults = project.defaults(early_config.rootpath)
    except UsageError:
        return False
    if known["kernbench_isolate"] is not None:
        return bool(known["kernbench_isolate"])
    return bool(known["kernbench_timeout"] or defaults.get("isolate", "timeout" in defaults))


def is_timing_disabled(config: pytest.Config) -> bool:
    """By --benchmark-disable, or because pytest-benchmark is not loaded."""
    option = config.getoption
    return bool(option("benchmark_disable", True) and not option("benchmark_enable", False))


def _may_time(config: pytest.Config) -> bool:
    if is_timing_disabled(config):
        return False
    return bool(config.getoption("benchmark_only") or not config.getoption("benchmark_skip"))
