"""What the tests, the examples and the benchmarks share."""

import os
import re
from collections import Counter, defaultdict

import pytest

# JAX would otherwise take three quarters of the GPU's memory from CuPy and PyTorch.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# pytest keeps nothing of a skip but its reason. Ours begin with "needs".
WANTED = re.compile(r"could not import '(\w+)|needs (.+?)(?:: |$)")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_sessionfinish(session):
    """End the run with one line on what was skipped, and for want of what."""
    yield
    terminal = session.config.pluginmanager.get_plugin("terminalreporter")
    if terminal is None or not terminal.stats.get("skipped"):
        return
    skipped = defaultdict(Counter)
    for report in terminal.stats["skipped"]:
        wanted = WANTED.search(report.longrepr[2])
        # Nobody knows how many tests a file has that could not be imported.
        unit = "whole file" if report.when == "collect" else "test"
        skipped[wanted and (wanted[1] or wanted[2])][unit] += 1
    parts = []
    for want in sorted(skipped, key=lambda want: (want is None, -skipped[want].total(), want)):
        units = sorted(skipped[want].items())
        counted = " and ".join(f"{count} {unit}{'s' * (count > 1)}" for unit, count in units)
        parts.append(f"{counted} for {f'want of {want}' if want else 'other reasons'}")
    terminal.write_line(f"Skipped {'; '.join(parts)}.", yellow=True)
