"""Building a side's compiled parts, where the project says in a usual way how that is done."""

from __future__ import annotations

import re
import shlex
import shutil
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from kernbench.ab import provenance

_COMPILING_BACKENDS = ("scikit_build_core", "mesonpy", "maturin")
_RECIPES = {
    "CMakeLists.txt": "cmake -B build -DCMAKE_BUILD_TYPE=Release && cmake --build build",
    "meson.build": "meson setup --buildtype=release build && meson compile -C build",
}
_DECLARES_EXTENSIONS = re.compile(r"ext[-_]modules|cffi_modules|rust_extensions|\bskbuild\b")


def commands(root: Path, installed: Path) -> Iterator[str]:
    """Python projects are installed into the folder `installed`; others are built in `build`."""
    for project in provenance.projects(root):
        if _is_compiled_by_pip(project):
            # The environment's own tools need no network, and are what the user builds with.
            isolation = ["--no-build-isolation"] * has_build_tools(project)
            pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--upgrade"]
            yield shlex.join([*pip, *isolation, f"--target={installed}", str(project)])
        elif project == root:
            for name, recipe in _RECIPES.items():
                if (root / name).exists():
                    yield f"cd {shlex.quote(str(root))} && {recipe}"
                    break


def put_in_place(installed: Path, import_folders: list[Path]) -> None:
    """A package is imported from its sources, so what was built for it must lie among them."""
    for package in (path for path in installed.glob("*") if path.is_dir()):
        for source in (folder / package.name for folder in import_folders if folder != installed):
            if (source / "__init__.py").exists():
                shutil.copytree(package, source, dirs_exist_ok=True)


def has_build_tools(project: Path) -> bool:
    """Whether this environment has all that the project asks for, and can make a wheel."""
    backend = _backend(project)
    makes_wheels = backend != "setuptools" or any(map(_is_met, ("setuptools>=70.1", "wheel")))
    required = _build_system(project).get("requires", [])
    return bool(find_spec(backend)) and makes_wheels and all(map(_is_met, required))


def _is_met(text: str) -> bool:
    try:
        wanted = Requirement(text)
        is_needed = wanted.marker is None or wanted.marker.evaluate()
        return not is_needed or wanted.specifier.contains(version(wanted.name), prereleases=True)
    except (PackageNotFoundError, ValueError):
        return False


def _is_compiled_by_pip(project: Path) -> bool:
    texts = (_text(project / name) for name in ("pyproject.toml", "setup.py"))
    return _backend(project) in _COMPILING_BACKENDS or any(map(_DECLARES_EXTENSIONS.search, texts))


def _backend(project: Path) -> str:
    return re.split("[.:]", _build_system(project).get("build-backend", "setuptools"))[0]


def _build_system(project: Path) -> dict[str, Any]:
    with suppress(ValueError, KeyError):
        return dict(tomllib.loads(_text(project / "pyproject.toml"))["build-system"])
    return {}


def _text(path: Path) -> str:
    return path.read_text(errors="replace") if path.exists() else ""
