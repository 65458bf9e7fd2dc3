"""The five fixtures."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

from kernbench.plugin.startup import session_of

if TYPE_CHECKING:
    from kernbench.devices.base import Device
    from kernbench.plugin.callers import KernBench, KernCheck
    from kernbench.suite.case import Case
    from kernbench.tensors.factory import Tensors


@pytest.fixture
def device(request: pytest.FixtureRequest) -> Device:
    """kernbench's device context. The test runs once on each selected device."""
    return session_of(request.config).running_test(request, getattr(request, "param", None)).device


@pytest.fixture
def tensors(request: pytest.FixtureRequest, device: Any) -> Tensors:
    """Makes seeded arrays on the test's device."""
    return session_of(request.config).running_test(request, device).tensors


@pytest.fixture
def case(request: pytest.FixtureRequest) -> Case:
    """One entry of the suite file, for a test marked `kernbench(kernel=...)`."""
    return session_of(request.config).selection.case_of(request)


@pytest.fixture
def kerncheck(request: pytest.FixtureRequest, device: Any) -> KernCheck:
    """Checks a kernel against its reference, without timing it."""
    from kernbench.plugin.callers import KernCheck

    session = session_of(request.config)
    return KernCheck(session, session.running_test(request, device))


@pytest.fixture
def kernbench(request: pytest.FixtureRequest, device: Any, benchmark: Any) -> Iterator[KernBench]:
    """Checks a kernel against its reference, warms it up, times it and checks it again."""
    from kernbench.plugin.callers import KernBench

    session = session_of(request.config)
    test = session.running_test(request, device)
    yield KernBench(session, test, benchmark)
    # Otherwise pytest-benchmark warns that its fixture was never used.
    if test.row_names or test.raised:
        session.bridge.mark_used(benchmark)
