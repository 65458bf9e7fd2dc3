"""Building a side's compiled parts, where the project says in a usual way how that is done."""

from __future__ import annotations

import re
import shlex
import shutil
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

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
        if (backend := _compiling_backend(project)) is not None:
            # The environment's own tools need no network, and are what the user builds with.
            isolation = ["--no-build-isolation"] * bool(find_spec(backend))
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


def _compiling_backend(project: Path) -> str | None:
    texts = {
        name: (project / name).read_text(errors="replace") if (project / name).exists() else ""
        for name in ("pyproject.toml", "setup.py")
    }
    backend = "setuptools"
    with suppress(ValueError, KeyError):
        backend = tomllib.loads(texts["pyproject.toml"])["build-system"]["build-backend"]
    backend = backend.partition(".")[0].partition(":")[0]
    compiles = backend in _COMPILING_BACKENDS or _DECLARES_EXTENSIONS.search(
        "".join(texts.values())
    )
    return backend if compiles else None
