"""The hooks that run in every pytest process. They do nothing to a suite that does not use us."""

from __future__ import annotations

from collections.abc import Generator
from types import ModuleType
from typing import Any

import pytest

from kernbench.plugin import fixtures, hookspec, options
from kernbench.plugin.startup import session_of, try_starting
from kernbench.plugin.stash_keys import ARGUMENTS, OPTIONS, SUPERVISOR, WAS_STRESSED, WITHHELD
from kernbench.support import strict_json

_NEEDING_A_SESSION = ("gate", "report", "isolate", "timeout", "count")
_SHORTENS_IDS = pytest.StashKey[bool]()
_COMMON_NAMES = ("device", "tensors", "case")


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspec)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    early_config.stash[ARGUMENTS] = list(args)
    if SUPERVISOR not in early_config.stash and options.foretell_isolation(early_config):
        from kernbench.plugin.delegate import Delegate

        # Started any later, it would do its imports after ours instead of beside them.
        Delegate.for_isolation(early_config).start()


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "kernbench(kernel=None, devices=None): the suite file's entry that `case` runs over, "
        "and the devices that the test can run on.",
    )
    withheld = []
    config.stash[OPTIONS] = options.read(config)
    if config.stash[OPTIONS].get("gate") or SUPERVISOR in config.stash:
        # It would pass over a damaged baseline, and take a regressed run for the latest.
        withheld += ["benchmark_compare", "benchmark_compare_fail"]
    if _is_distributed(config) or hasattr(config, "workerinput"):
        from kernbench.plugin import xdist_controller, xdist_worker

        if hasattr(config, "workerinput"):
            config.pluginmanager.register(xdist_worker.XdistWorker(config))
        else:
            config.pluginmanager.register(xdist_controller.XdistController(config))
        # It refuses this option under xdist, before anyone knows whose benchmarks these are.
        if not options.is_timing_disabled(config):
            withheld.append("benchmark_only")
    config.stash[WITHHELD] = {name: config.getoption(name, None) for name in withheld}
    for name in withheld:
        setattr(config.option, name, None)


@pytest.hookimpl(wrapper=True)
def pytest_sessionstart(session: pytest.Session) -> Generator[None, None, None]:
    if _is_asked_for(session.config) and _is_distributed(session.config):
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
    if _is_asked_for(session.config) and not _is_distributed(session.config):
        start = try_starting if hasattr(session.config, "workerinput") else session_of
        start(session.config)
    if _is_supervisor(session.config):
        from kernbench.plugin.isolation import Supervisor

        session.config.pluginmanager.register(Supervisor(session.config))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> Generator[None, None, None]:
    metafunc.config.stash[_SHORTENS_IDS] = "kernbench" in metafunc.fixturenames
    # Last of all, when it is known what the suite parametrizes itself.
    yield
    metafunc.config.stash[_SHORTENS_IDS] = False
    ours = [name for name in _COMMON_NAMES if _resolves_to_ours(metafunc, name)]
    marked = metafunc.definition.get_closest_marker("kernbench")
    if ours or marked or {"kernbench", "kerncheck"} & set(metafunc.fixturenames):
        taken = metafunc._calls[0].params if metafunc._calls else ()
        free = [name for name in ours if name not in taken]
        if started := try_starting(metafunc.config):
            started.selection.parametrize(metafunc, free)


@pytest.hookimpl(trylast=True)
def pytest_make_parametrize_id(config: pytest.Config, val: object) -> str | None:
    """A test's id is the name of its rows, and is saved several times in each."""
    if not (config.stash.get(_SHORTENS_IDS, False) and isinstance(val, str | bytes)):
        return None
    return (
        strict_json.abridged(ascii(val)[1:]) if len(val) > strict_json.LONGEST_PARAMETER else None
    )


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter: Any) -> None:
    passed = terminalreporter.stats.get("passed", ())
    if {getattr(report, WAS_STRESSED, None) for report in passed} - {None} == {False}:
        terminalreporter.write_line(
            "kernbench: only the drawn range was checked; for more, pass stress=True or "
            "--kernbench-stress"
        )


def _is_asked_for(config: pytest.Config) -> bool:
    values = config.stash[OPTIONS]
    return bool(options.given(config) or any(map(values.get, _NEEDING_A_SESSION)))


def _is_supervisor(config: pytest.Config) -> bool:
    isolates = config.stash[OPTIONS]["isolate"]
    return isolates and SUPERVISOR not in config.stash and not _is_distributed(config)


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
