"""Fitting a test under Hypothesis's `@given` to fixtures that last for all of its examples."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from kernbench.tensors.tracking import Scope

# Hypothesis's own plugin reads and replaces a test's settings here too.
_SETTINGS = "_hypothesis_internal_use_settings"
_OUR_FIXTURES = "kernbench.plugin.fixtures"


def adjust_settings(item: pytest.Function) -> None:
    """Lift Hypothesis's default deadline, and its objection to our function-scoped fixtures.

    A first call may compile, and the fixtures carry nothing from one example to the next.
    """
    test = getattr(item.obj, "__func__", item.obj)
    if (given := getattr(test, _SETTINGS, None)) is None:
        return
    hypothesis, found = sys.modules["hypothesis"], item._fixtureinfo.name2fixturedefs
    definitions = [found[name][-1] for name in inspect.signature(test).parameters if name in found]
    is_ours = (
        each.scope != "function"
        or each.func.__module__.startswith((_OUR_FIXTURES, "_pytest.python"))
        for each in definitions
    )
    checks = {hypothesis.HealthCheck.function_scoped_fixture} if all(is_ours) else set()
    is_chosen = given.deadline != hypothesis.settings.get_profile("default").deadline
    adjusted = hypothesis.settings(
        given,
        suppress_health_check=checks | set(given.suppress_health_check),
        deadline=given.deadline if is_chosen else None,
    )
    setattr(test, _SETTINGS, adjusted)


@contextmanager
def repeating_draws(item: pytest.Function, scope: Scope) -> Iterator[None]:
    """Give each example the same draws, so that Hypothesis can replay one that fails."""
    handle = getattr(item.obj, "hypothesis", None)
    if handle is None or not hasattr(handle, "inner_test"):
        yield
        return
    inner = handle.inner_test
    handle.inner_test = scope.repeatable()(inner)
    try:
        yield
    finally:
        handle.inner_test = inner
