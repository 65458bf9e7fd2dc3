"""One side: building it, and what its processes are given."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kernbench.ab import provenance
from kernbench.ab.checkouts import Checkout
from kernbench.devices.sharing import NO_PREALLOCATION
from kernbench.errors import KernbenchError
from kernbench.workers import processes
from kernbench.workers.processes import Job

_QUOTED_LINES = 25


class CannotJudge(KernbenchError):
    """A side cannot be built, started or trusted."""


@dataclass(frozen=True)
class Side:
    checkout: Checkout
    other: Checkout
    pytest_arguments: Sequence[str]
    import_paths: Sequence[str]
    timeout: float

    @property
    def name(self) -> str:
        return self.checkout.side

    @property
    def log(self) -> Path:
        return self.checkout.root.with_suffix(".log")

    @property
    def board(self) -> Path:
        return self.checkout.root.with_suffix(".whereabouts")

    def job(self, module: str, arguments: Sequence[str]) -> Job:
        return Job(module, arguments, self.checkout.folder, self.import_folders(), self.log)

    def build(self, command: str) -> None:
        with processes.started([self.job("", ["sh", "-c", command])], environment()) as [worker]:
            if (status := worker.wait(None)) != 0:
                raise self.failure(f"the build command failed with status {status}")

    def import_folders(self) -> list[str]:
        own = provenance.import_folders(self.checkout.root, self._origins, self.import_paths)
        inherited = (Path(p).resolve() for p in os.environ.get("PYTHONPATH", "").split(":") if p)
        return list(map(str, [*own, self.checkout.folder, *inherited]))

    def worker_arguments(self) -> list[str]:
        folders = list(map(str, (self.checkout.root, self.other.root, *self._origins)))
        return [json.dumps(folders), *map(self._in_checkout, self.pytest_arguments)]

    def failure(self, what: str) -> CannotJudge:
        lines = self.log.read_text(errors="replace").strip().splitlines()[-_QUOTED_LINES:]
        return CannotJudge("\n  ".join([f"{self.name}: {what}; its output ended:", *lines]))

    @property
    def _origins(self) -> list[Path]:
        return [self.checkout.origin, self.other.origin]

    def _in_checkout(self, argument: str) -> str:
        """An absolute path into either of the user's folders means this side's copy."""
        option, equals, value = (
            argument.rpartition("=") if argument[:2] == "--" else ("", "", argument)
        )
        for origin in self._origins:
            if Path(value).is_relative_to(origin):
                return f"{option}{equals}{self.checkout.root / Path(value).relative_to(origin)}"
        return argument


def environment(hash_seed: int = 0) -> dict[str, str]:
    dropped = ("PYTEST_XDIST", "PYTHONPATH")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    return (
        NO_PREALLOCATION | kept | {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONHASHSEED": str(hash_seed)}
    )
