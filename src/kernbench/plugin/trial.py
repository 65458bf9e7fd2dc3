"""What belongs to one test while it runs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pytest

from kernbench.devices.base import Device
from kernbench.errors import UsageError
from kernbench.plugin.marker import Marker
from kernbench.suite.case import Case
from kernbench.tensors.factory import Tensors
from kernbench.tensors.ledger import Ledger

TRIAL = pytest.StashKey["Trial"]()


@dataclass
class Trial:
    item: pytest.Function
    device: Device
    marker: Marker
    ledger: Ledger
    row_names: set[str] = field(default_factory=set)
    raised: bool = False

    @property
    def tensors(self) -> Tensors:
        return Tensors(self.device, self.ledger)

    @property
    def params(self) -> Mapping[str, Any]:
        return self.item.callspec.params if hasattr(self.item, "callspec") else {}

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

    def claim_suffixes(self, name: str | None, racers: list[str | None]) -> list[str]:
        """What to add to the test's id for each row of a call, so that no two rows share one."""
        # A suite's own device fixture may choose by an option, which leaves no trace in the id.
        shown = "device" in self.params or self.device.name == "cpu"
        common = [None if shown else self.device.name, name]
        suffixes = [
            "".join(f"[{part}]" for part in (*common, r) if part is not None) for r in racers
        ]
        if repeated := self.row_names.intersection(suffixes):
            raise UsageError(
                f"this test already has a row {self.item.name}{min(repeated)}; "
                "give each call its own name='...'"
            )
        self.row_names.update(suffixes)
        return suffixes
