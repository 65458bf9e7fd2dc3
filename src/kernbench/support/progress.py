"""Saying what a long piece of work is doing, while it does it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread
from time import monotonic
from typing import TextIO

_FIRST_AFTER, _THEN_EVERY = 3.0, 10.0
_streams: list[TextIO] = []


@contextmanager
def shown(name: str, doing: Callable[[], str]) -> Iterator[None]:
    """Print a line every few seconds, with the words that `doing` gives then."""
    start, ended = monotonic(), Event()

    def report() -> None:
        wait = _FIRST_AFTER
        while not ended.wait(wait):
            line = f"kernbench: checking {name} for {monotonic() - start:.0f} s, now{doing()}"
            print(line, file=(_streams or [sys.stderr])[-1], flush=True)
            wait = _THEN_EVERY

    reporter = Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        ended.set()
        reporter.join()


@contextmanager
def written_to(stream: TextIO) -> Iterator[None]:
    """Send those lines to another stream than the standard error, which pytest captures."""
    _streams.append(stream)
    try:
        yield
    finally:
        _streams.remove(stream)
