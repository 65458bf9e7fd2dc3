"""The hooks that run in every pytest process. They do nothing to a suite that does not use us."""

from __future__ import annotations

from collections.abc import Generator
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pytest

from kernbench.plugin import hookspec, options

if TYPE_CHECKING:
    from kernbench.plugin.session import Session

ARGUMENTS = pytest.StashKey[list[str]]()
WITHHELD = pytest.StashKey[dict[str, Any]]()
"""Options that were hidden from pytest-benchmark, because we act on them in its place."""
_REFUSAL = "kernbench-refusal"
_SESSION = pytest.StashKey["Session"]()
_COMMON_NAMES = ("device", "tensors", "case")


def session_of(config: pytest.Config) -> Session:
    if _SESSION not in config.stash:
        from kernbench.plugin.session import Session

        config.stash[_SESSION] = Session.start(config)
    return config.stash[_SESSION]


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspec)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    # With addopts, to tell an option that was typed from one left at its default.
    early_config.stash[ARGUMENTS] = list(args)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "kernbench(kernel=None, devices=None): the suite file's entry that `case` runs over, "
        "and the devices that the test can run on.",
    )
    withheld = []
    if config.getoption(options.PREFIX + "gate"):
        # It would pass over a damaged baseline, and take a regressed run for the latest.
        withheld += ["benchmark_compare", "benchmark_compare_fail"]
    if _is_distributed(config) or hasattr(config, "workerinput"):
        from kernbench.plugin import xdist_controller, xdist_worker

        if hasattr(config, "workerinput"):
            config.pluginmanager.register(xdist_worker.Worker(config))
        else:
            config.pluginmanager.register(xdist_controller.Controller(config))
        # It refuses this option under xdist, before anyone knows whose benchmarks these are.
        if not config.getoption("benchmark_disable", False) or config.option.benchmark_enable:
            withheld.append("benchmark_only")
    config.stash[WITHHELD] = {name: config.getoption(name, None) for name in withheld}
    for name in withheld:
        setattr(config.option, name, None)


@pytest.hookimpl(wrapper=True)
def pytest_sessionstart(session: pytest.Session) -> Generator[None, None, None]:
    from kernbench.plugin import fixtures

    if options.any_given(session.config) and _is_distributed(session.config):
        from kernbench.plugin.reporting import Reporting

        # Before the workers start, so that they can be given the baseline.
        Reporting.of(session.config)
    yield
    # Among plugins the last one loaded wins a fixture's name, so ours take only the free names.
    free = ModuleType("kernbench.plugin.common_names")
    for name in _COMMON_NAMES:
        others = session._fixturemanager.getfixturedefs(name, session) or ()
        if all(other.func.__module__.endswith("conftest") for other in others):
            setattr(free, name, getattr(fixtures, name))
    session.config.pluginmanager.register(free)
    if options.any_given(session.config) and not _is_distributed(session.config):
        start = _try_starting if hasattr(session.config, "workerinput") else session_of
        start(session.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> Generator[None, None, None]:
    # Last of all, when it is known what the suite parametrizes itself.
    yield
    ours = [name for name in _COMMON_NAMES if _resolves_to_ours(metafunc, name)]
    marked = metafunc.definition.get_closest_marker("kernbench")
    if ours or marked or {"kernbench", "kerncheck"} & set(metafunc.fixturenames):
        taken = metafunc._calls[0].params if metafunc._calls else ()
        free = [name for name in ours if name not in taken]
        if started := _try_starting(metafunc.config):
            started.selection.parametrize(metafunc, free)


def _try_starting(config: pytest.Config) -> Session | None:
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


def _is_distributed(config: pytest.Config) -> bool:
    """Whether this process is xdist's controller."""
    spread = config.getoption("dist", "no") != "no" and config.getoption("tx", None)
    return bool(spread) and not config.option.collectonly


def _is_ours(definition: Any) -> bool:
    return getattr(definition.func, "__module__", None) == "kernbench.plugin.fixtures"


def _resolves_to_ours(metafunc: pytest.Metafunc, name: str) -> bool:
    """Directly, or through overrides that each ask for the fixture they override."""
    if name in metafunc.fixturenames:
        for definition in reversed(metafunc._arg2fixturedefs.get(name, ())):
            if _is_ours(definition) or name not in definition.argnames:
                return _is_ours(definition)
    return False
