"""One of the two copies of the project, and what a process that runs in it is given."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kernbench.ab.checkout import git, project_layout
from kernbench.devices.sharing import NO_PREALLOCATION
from kernbench.errors import KernbenchError
from kernbench.workers.processes import Job

_QUOTED_LINES = 25
# A cache that went by a file's name or date would hand one checkout the other's code.
_CACHE_VARIABLES = (
    *("TMPDIR", "TORCH_EXTENSIONS_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"),
    *("NUMBA_CACHE_DIR", "CUPY_CACHE_DIR", "CYTHON_CACHE_DIR"),
)


class CannotJudge(KernbenchError):
    """A checkout cannot be built, started or trusted."""


@dataclass(frozen=True)
class Checkout:
    """The base or the head, copied to the folder `root`, which has that name."""

    root: Path
    other_root: Path
    folder: Path
    """The folder in which pytest and the build command run."""
    origins: Sequence[Path]
    """The user's folders that the two checkouts stand for."""
    import_paths: Sequence[str]

    @property
    def name(self) -> str:
        return self.root.name

    @property
    def installed(self) -> Path:
        """The folder that pip builds the project into."""
        return project_layout.private_folder(self.root) / "installed"

    def own_import_folders(self) -> list[Path]:
        return [
            *project_layout.import_folders(self.root, self.origins, self.import_paths),
            self.folder,
        ]

    def job(self, module: str, arguments: Sequence[str]) -> Job:
        """Describe a process that imports from this checkout, and has caches of its own."""
        private = project_layout.private_folder(self.root)
        caches = {variable: str(private / variable.lower()) for variable in _CACHE_VARIABLES}
        for folder in caches.values():
            Path(folder).mkdir(parents=True, exist_ok=True)
        inherited = (Path(p).resolve() for p in os.environ.get("PYTHONPATH", "").split(":") if p)
        imports = list(map(str, [*self.own_import_folders(), self.installed, *inherited]))
        return Job(
            module, arguments, self.folder, imports, self.root.with_suffix(".log"), (), caches
        )

    def failure(self, what: str, fix: str = "") -> CannotJudge:
        """Make an error that says `what` went wrong, and quotes the latest job's output."""
        lines = self.root.with_suffix(".log").read_text(errors="replace").strip().splitlines()
        quoted = "\n  ".join(["", *lines[-_QUOTED_LINES:]])
        return CannotJudge(f"{self.name}: {what}; its output ended:{quoted}{fix}")

    def own_argument(self, argument: str) -> str:
        """Point an argument of pytest at this checkout, if it is a path into the user's folders.

        Tests that only the other checkout has would stop pytest, so they become an empty folder.
        """
        option, equals, value = (
            argument.rpartition("=") if argument[:2] == "--" else ("", "", argument)
        )
        if origin := next(filter(Path(value).is_relative_to, self.origins), None):
            argument = f"{option}{equals}{self.root / Path(value).relative_to(origin)}"
        name, _, inner = argument.partition("::")
        own = Path(os.path.normpath(self.folder / name))
        if argument.startswith("-") or not own.is_relative_to(self.root):
            return argument
        if _holds(own, inner) or not _holds(self.other_root / own.relative_to(self.root), inner):
            return argument
        nothing = self.folder / "kernbench-no-tests"
        nothing.mkdir(exist_ok=True)
        return str(nothing)


def _holds(path: Path, test: str) -> bool:
    if not (path.suffix == ".py" and os.path.isfile(path)):  # noqa: PTH113 - pathlib raises for a long name
        return os.path.isdir(path)  # noqa: PTH112
    return test.partition("[")[0].rpartition("::")[2] in path.read_text(errors="replace")


def environment(hash_seed: int = 0) -> dict[str, str]:
    """Give the variables that the processes of both checkouts share."""
    kept = {name: value for name, value in git.clean_environment().items() if name != "PYTHONPATH"}
    fixed = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONHASHSEED": str(hash_seed)}
    return NO_PREALLOCATION | kept | fixed
