"""Making each side import its own code.

With the project installed, both sides would import the installed code, and always agree.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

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
        if is_users(entry, origin)
    ]
    usual = [project / inner for project in projects(root) for inner in _USUAL_FOLDERS]
    folders = ((root / inner).resolve() for inner in (*map(Path, extra), *editable, *usual))
    return [folder for folder in dict.fromkeys(folders) if folder.is_dir()]


def private_folder(root: Path) -> Path:
    """For what a side builds and caches outside of its checkout."""
    return root.with_suffix(".private")


def is_users(path: Path, origin: Path) -> bool:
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


def importable_names(root: Path) -> Iterator[str]:
    yield from (folder.name for folder, files in _own_folders(root) if "__init__.py" in files)
    for project in projects(root):
        modules = (path for pattern in ("*.py", "src/*.py") for path in project.glob(pattern))
        yield from (path.stem for path in modules if not path.is_symlink())
