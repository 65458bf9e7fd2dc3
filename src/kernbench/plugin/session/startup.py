"""Starting the session, when a test or an option first asks for kernbench."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from kernbench.plugin.session.session import Session

REFUSAL = pytest.StashKey[pytest.UsageError]()
"""The first error that was met before the end of collection, where it is raised."""
_SESSION = pytest.StashKey["Session"]()


def session_of(config: pytest.Config) -> Session:
    """Give the run's session, starting it on first use."""
    if _SESSION not in config.stash:
        from kernbench.plugin.session.session import Session

        config.stash[_SESSION] = Session(config)
    return config.stash[_SESSION]


@contextmanager
def deferring_refusal(config: pytest.Config) -> Iterator[None]:
    """Keep a usage error for later. Raised in collection, it would be a traceback for each test."""
    try:
        yield
    except pytest.UsageError as error:
        config.stash.setdefault(REFUSAL, error)
