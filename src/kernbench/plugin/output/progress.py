"""Saying how long a long run has left."""

from __future__ import annotations

from time import monotonic

import pytest

from kernbench.plugin.bridge import Bridge

_SECONDS_BETWEEN = 30


class Progress:
    """A plugin that prints the time left every half minute, once something has been timed."""

    def __init__(self, config: pytest.Config, bridge: Bridge) -> None:
        self._config, self._bridge = config, bridge
        self._start = self._said = monotonic()
        self._done = 0

    def pytest_runtest_logfinish(self) -> None:
        self._done += 1
        plugins, now = self._config.pluginmanager, monotonic()
        terminal, session = plugins.get_plugin("terminalreporter"), plugins.get_plugin("session")
        if now - self._said < _SECONDS_BETWEEN or terminal is None or session is None:
            return
        # Its own count lacks the tests before the first benchmark, which is when it was made.
        self._said, reported = now, len(terminal._progress_nodeids_reported)
        left = session.testscollected - reported
        if left > 0 and self._bridge.benchmarks:
            terminal.write("\n" * bool(terminal._width_of_current_line))
            terminal.currentfspath = None
            terminal.write_line(time_left((now - self._start) / self._done, reported, left))


def time_left(seconds_each: float, done: int, left: int) -> str:
    seconds = seconds_each * left
    words = f"{seconds / 60:.0f} min" if seconds >= 90 else f"{seconds:.0f} s"
    return f"kernbench: {done} of {done + left} tests done, about {words} left"
