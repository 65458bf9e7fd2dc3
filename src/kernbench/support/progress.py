"""Saying what a long piece of work is doing, while it does it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread
from time import monotonic

_FIRST_AFTER, _THEN_EVERY = 3.0, 10.0
_writers: list[Callable[[str], object]] = [lambda line: print(line, file=sys.stderr, flush=True)]


@contextmanager
def shown(name: str, doing: Callable[[], str]) -> Iterator[None]:
    """Write a line every few seconds, with the words that `doing` gives then."""
    start, ended = monotonic(), Event()

    def report() -> None:
        wait = _FIRST_AFTER
        while not ended.wait(wait):
            line = f"kernbench: still checking {name} after {monotonic() - start:.0f} s"
            say(f"{line} ({words})" if (words := doing().strip(", ")) else line)
            wait = _THEN_EVERY

    reporter = Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        ended.set()
        reporter.join()


def say(line: str) -> None:
    with suppress(OSError):  # Its reader may have gone, and the check need not suffer.
        _writers[-1](line)


@contextmanager
def written_to(write: Callable[[str], object]) -> Iterator[None]:
    """Hand those lines to a function, and not to the standard error, which pytest captures."""
    _writers.append(write)
    try:
        yield
    finally:
        _writers.remove(write)
