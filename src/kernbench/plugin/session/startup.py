"""Starting the session, when a test or an option first asks for kernbench."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from kernbench.plugin.session.session import Session

_REFUSAL = "kernbench-refusal"
_SESSION = pytest.StashKey["Session"]()


def session_of(config: pytest.Config) -> Session:
    """Give the run's session, starting it on first use."""
    if _SESSION not in config.stash:
        from kernbench.plugin.session.session import Session

        config.stash[_SESSION] = Session(config)
    return config.stash[_SESSION]


def try_starting(config: pytest.Config) -> Session | None:
    """Give the session, or None if it refuses to start. The refusal then ends the collection."""
    if config.pluginmanager.has_plugin(_REFUSAL):
        return None
    try:
        return session_of(config)
    except pytest.UsageError as error:
        # Raised during collection, it would be shown as a traceback.
        config.pluginmanager.register(_Refusal(error), _REFUSAL)
        return None


class _Refusal:
    def __init__(self, error: pytest.UsageError) -> None:
        self._error = error

    def pytest_collection_modifyitems(self) -> None:
        raise self._error
