"""Making each side import its own code, and proving that it did.

With the project installed, both sides would import the installed code, and always agree.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from kernbench.ab import installed

_USUAL_FOLDERS = ("src", "python", "lib", ".")
_PROJECT_FILES = {"pyproject.toml", "setup.py", "setup.cfg"}
_INSTALLED = {"site-packages", "dist-packages"}
_OTHERS = {*_INSTALLED, "third_party", "vendor", "external", "build", "tests"}


def import_folders(root: Path, origins: Sequence[Path], extra: Sequence[str]) -> list[Path]:
    """The folders of a checkout to import from: named ones, installed ones, then usual ones."""
    editable = [
        entry.relative_to(origin)
        for entry in (Path(entry).resolve() for entry in sys.path if entry)
        for origin in origins
        if _is_users(entry, origin)
    ]
    usual = [project / inner for project in projects(root) for inner in _USUAL_FOLDERS]
    folders = ((root / inner).resolve() for inner in (*map(Path, extra), *editable, *usual))
    return [folder for folder in dict.fromkeys(folders) if folder.is_dir()]


def private_folder(root: Path) -> Path:
    """For what a side builds and caches outside of its checkout."""
    return root.with_suffix(".private")


class Inspector:
    """Looks at everything that this process has loaded."""

    def __init__(self, root: Path, foreign: Sequence[Path]) -> None:
        self._root, self._foreign = root, foreign
        self._own_names = set(_importable_names(root))
        self._cleared: set[str] = set()
        self._installed = installed.files(projects(root), foreign)
        installed.disable_import_hooks(self._installed)

    def binaries(self) -> dict[str, list[str]]:
        """The libraries from outside the two sides' folders, and this side's own."""
        found = sorted({file for name, file in _loaded() if not name})
        own = [file for file in found if Path(file).is_relative_to(self._root.parent)]
        return {"binaries": [file for file in found if file not in own], "own_binaries": own}

    def intruder(self) -> str | None:
        """Something of the project that came from outside this side's checkout."""
        for name, file in _loaded():
            if file in self._cleared:
                continue
            path = Path(file).resolve()
            is_own = any(map(path.is_relative_to, (self._root, private_folder(self._root))))
            if not is_own and (
                any(_is_users(path, folder) for folder in self._foreign)
                or (path in self._installed and path.suffix != ".py")
                or (name in self._own_names and name not in sys.stdlib_module_names)
            ):
                return f"{name or path.name} from {path}"
            self._cleared.add(file)
        return None


def _is_users(path: Path, origin: Path) -> bool:
    """A virtual environment inside the project is not the project."""
    environments = (Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix))
    return (
        path.is_relative_to(origin)
        and _INSTALLED.isdisjoint(path.relative_to(origin).parts)
        and not any(path.is_relative_to(e) and e.is_relative_to(origin) for e in environments)
    )


def _own_folders(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder and its files, down to the top of each package."""
    for folder, inner, files in os.walk(root):
        is_package = "__init__.py" in files and Path(folder) != root
        inner[:] = [] if is_package else [n for n in inner if n not in _OTHERS and n[0] != "."]
        yield Path(folder), files


def projects(root: Path) -> list[Path]:
    """The root, and the further projects of a repository that holds several."""
    found = (folder for folder, files in _own_folders(root) if _PROJECT_FILES.intersection(files))
    return [root, *(folder for folder in found if not (folder / "__init__.py").exists())]


def _importable_names(root: Path) -> Iterator[str]:
    yield from (folder.name for folder, files in _own_folders(root) if "__init__.py" in files)
    for project in projects(root):
        modules = (path for pattern in ("*.py", "src/*.py") for path in project.glob(pattern))
        yield from (path.stem for path in modules if not path.is_symlink())


def _loaded() -> Iterator[tuple[str, str]]:
    """Modules by name, and shared libraries without one."""
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and name != "__main__" and Path(file).is_absolute():
            yield name, file
    with suppress(OSError):
        for line in Path("/proc/self/maps").read_text().splitlines():
            fields = line.split(maxsplit=5)
            if len(fields) == 6 and "x" in fields[1] and fields[5].startswith("/"):
                yield "", fields[5]
