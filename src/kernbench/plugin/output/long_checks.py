"""Getting the lines about a long check past pytest's capture, to the user."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress

import pytest

from kernbench.support import progress

_STDERR = 2


def show(config: pytest.Config) -> None:
    """Call it while pytest is being configured, when it captures nothing."""
    # xdist's workers share the standard error of their controller. A process may also have none.
    with suppress(OSError):
        descriptor = os.dup(_STDERR)
        config.add_cleanup(lambda: os.close(descriptor))
        # The leading break ends pytest's line of dots.
        send_to(config, lambda line: os.write(descriptor, f"\n{line} ".encode()))


def send_to(config: pytest.Config, write: Callable[[str], object]) -> None:
    """Hand each line to `write` for the rest of the run."""
    stack = ExitStack()
    stack.enter_context(progress.written_to(write))
    config.add_cleanup(stack.close)
