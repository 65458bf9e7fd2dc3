"""What belongs to one test while it runs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pytest

from kernbench.call.call import Call
from kernbench.devices.base import Device
from kernbench.engine.origin import Origin
from kernbench.errors import UsageError
from kernbench.plugin.marker import Marker
from kernbench.suite.case import Case
from kernbench.tensors.factory import Tensors
from kernbench.tensors.tracking import Scope

RUNNING_TEST = pytest.StashKey["RunningTest"]()


@dataclass
class RunningTest:
    item: pytest.Function
    device: Device
    marker: Marker
    scope: Scope
    row_names: set[str] = field(default_factory=set)
    raised: bool = False
    was_stressed: bool | None = None
    """None until a kernel has been checked."""

    @property
    def tensors(self) -> Tensors:
        return Tensors(self.device, self.scope)

    @property
    def params(self) -> Mapping[str, Any]:
        return params_of(self.item)

    @property
    def case(self) -> Case | None:
        case = self.params.get("case")
        return case if isinstance(case, Case) else None

    @property
    def title(self) -> str:
        """The test and its parameters, without the device: what its rows have in common."""
        function, _, parameters = self.item.name.removesuffix("]").partition("[")
        title = function.removeprefix("test_")
        if self.item.cls is not None:
            title = f"{self.item.cls.__name__}.{title}"
        if "device" in self.params:
            before, found, after = f"-{parameters}-".rpartition(f"-{self.device.name}-")
            parameters = f"{before}-{after}"[1:-1] if found else parameters
        return f"{title}[{parameters}]" if parameters else title

    def origin(self, call: Call, sizes: str) -> Origin:
        """`sizes` says what chose the suite file's cases."""
        params = {key: value for key, value in self.params.items() if not isinstance(value, Case)}
        function = self.item.originalname.removeprefix("test_")
        return Origin(
            test=self.item.nodeid,
            case=self.title,
            kernel=self.marker.kernel or call.kernel_name or function,
            params=dict(self.case or {}) | params,
            sizes=sizes if self.case is not None else "",
            # A suite's own device fixture may choose by an option, which leaves no trace in the id.
            names_device="device" in self.params or self.device.name == "cpu",
        )

    @contextmanager
    def repeating_examples(self) -> Iterator[None]:
        """Hypothesis replays an example that fails, which must then get the same draws."""
        handle = getattr(self.item.obj, "hypothesis", None)
        if handle is None or not hasattr(handle, "inner_test"):
            yield
            return
        inner = handle.inner_test
        handle.inner_test = self.scope.repeatable()(inner)
        try:
            yield
        finally:
            handle.inner_test = inner

    def claim(self, rows: list[str]) -> None:
        """No two rows may share a name."""
        if repeated := self.row_names.intersection(rows):
            suffix = min(repeated).removeprefix(self.item.nodeid)
            raise UsageError(
                f"this test already has a row {self.item.name}{suffix}; "
                "give each call its own name='...'"
            )
        self.row_names.update(rows)


def params_of(item: pytest.Item) -> Mapping[str, Any]:
    return item.callspec.params if hasattr(item, "callspec") else {}
