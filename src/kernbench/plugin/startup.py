"""Starting the session, when a test or an option first asks for kernbench."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from kernbench.plugin.session import Session

_REFUSAL = "kernbench-refusal"
_SESSION = pytest.StashKey["Session"]()


def session_of(config: pytest.Config) -> Session:
    if _SESSION not in config.stash:
        from kernbench.plugin.session import Session

        config.stash[_SESSION] = Session.start(config)
    return config.stash[_SESSION]


def try_starting(config: pytest.Config) -> Session | None:
    """An error raised during collection would be a traceback, so it waits for the end of that."""
    if config.pluginmanager.has_plugin(_REFUSAL):
        return None
    try:
        return session_of(config)
    except pytest.UsageError as error:
        config.pluginmanager.register(_Refusal(error), _REFUSAL)
        return None


class _Refusal:
    def __init__(self, error: pytest.UsageError) -> None:
        self._error = error

    def pytest_collection_modifyitems(self) -> None:
        raise self._error
