"""One side: building it, and what its processes are given."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kernbench.ab import building, git, provenance
from kernbench.ab.checkouts import Checkout
from kernbench.devices.sharing import NO_PREALLOCATION
from kernbench.errors import KernbenchError
from kernbench.workers import processes
from kernbench.workers.processes import Job

_QUOTED_LINES = 25
# A cache that went by a file's name or date would hand one side the other's code.
_CACHE_VARIABLES = (
    *("TMPDIR", "TORCH_EXTENSIONS_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"),
    *("NUMBA_CACHE_DIR", "CUPY_CACHE_DIR", "CYTHON_CACHE_DIR"),
)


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

    @property
    def installed(self) -> Path:
        return provenance.private_folder(self.checkout.root) / "installed"

    def job(self, module: str, arguments: Sequence[str]) -> Job:
        private = provenance.private_folder(self.checkout.root)
        caches = {variable: private / variable.lower() for variable in _CACHE_VARIABLES}
        for folder in caches.values():
            folder.mkdir(parents=True, exist_ok=True)
        own = {variable: str(folder) for variable, folder in caches.items()}
        return Job(
            module, arguments, self.checkout.folder, self.import_folders(), self.log, (), own
        )

    def build(self, command: str) -> None:
        with processes.started([self.job("", ["sh", "-c", command])], environment()) as [worker]:
            if (status := worker.wait(None)) != 0:
                raise self.failure(f"the build command failed with status {status}")
        building.put_in_place(self.installed, self._own_folders())

    def import_folders(self) -> list[str]:
        inherited = (Path(p).resolve() for p in os.environ.get("PYTHONPATH", "").split(":") if p)
        return list(map(str, [*self._own_folders(), self.installed, *inherited]))

    def _own_folders(self) -> list[Path]:
        own = provenance.import_folders(self.checkout.root, self._origins, self.import_paths)
        return [*own, self.checkout.folder]

    def worker_arguments(self) -> list[str]:
        folders = list(map(str, (self.checkout.root, self.other.root, *self._origins)))
        return [
            json.dumps(folders),
            *(self._unless_new(self._in_checkout(a)) for a in self.pytest_arguments),
        ]

    def failure(self, what: str) -> CannotJudge:
        lines = self.log.read_text(errors="replace").strip().splitlines()[-_QUOTED_LINES:]
        return CannotJudge("\n  ".join([f"{self.name}: {what}; its output ended:", *lines]))

    @property
    def _origins(self) -> list[Path]:
        return [self.checkout.origin, self.other.origin]

    def _unless_new(self, argument: str) -> str:
        """An empty folder in place of tests that only the other side has. pytest would stop."""
        name, _, inner = argument.partition("::")
        own = Path(os.path.normpath(self.checkout.folder / name))
        if argument.startswith("-") or not own.is_relative_to(self.checkout.root):
            return argument
        others = self.other.root / own.relative_to(self.checkout.root)
        if _holds(own, inner) or not _holds(others, inner):
            return argument
        nothing = self.checkout.folder / "kernbench-no-tests"
        nothing.mkdir(exist_ok=True)
        return str(nothing)

    def _in_checkout(self, argument: str) -> str:
        """An absolute path into either of the user's folders means this side's copy."""
        option, equals, value = (
            argument.rpartition("=") if argument[:2] == "--" else ("", "", argument)
        )
        for origin in self._origins:
            if Path(value).is_relative_to(origin):
                return f"{option}{equals}{self.checkout.root / Path(value).relative_to(origin)}"
        return argument


def _holds(path: Path, test: str) -> bool:
    if not (path.suffix == ".py" and os.path.isfile(path)):  # noqa: PTH113 - pathlib raises for a long name
        return os.path.isdir(path)  # noqa: PTH112
    return test.partition("[")[0].rpartition("::")[2] in path.read_text(errors="replace")


def environment(hash_seed: int = 0) -> dict[str, str]:
    dropped = ("PYTEST_XDIST", "PYTHONPATH")
    kept = {
        name: value
        for name, value in git.without_hook_variables(os.environ).items()
        if not name.startswith(dropped)
    }
    return (
        NO_PREALLOCATION | kept | {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONHASHSEED": str(hash_seed)}
    )
