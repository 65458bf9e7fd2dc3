"""Building a checkout's compiled parts, by the user's command or in the project's usual way."""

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

from kernbench.ab.checkout.checkout import Checkout, environment
from kernbench.ab.checkout.project_layout import projects, text_of
from kernbench.workers import processes

_COMPILING_BACKENDS = ("scikit_build_core", "mesonpy", "maturin")
_RECIPES = {
    "CMakeLists.txt": "cmake -B build -DCMAKE_BUILD_TYPE=Release && cmake --build build",
    "meson.build": "meson setup --buildtype=release build && meson compile -C build",
}
_DECLARES_EXTENSIONS = re.compile(r"ext[-_]modules|cffi_modules|rust_extensions|\bskbuild\b")


def build(checkout: Checkout, given: str | None, is_needed: bool) -> None:
    """Run the `given` command, or guessed ones, which may fail unless a build `is_needed`."""
    guessed = _guessed_commands(checkout.root, checkout.installed)
    for command in guessed if given is None else filter(None, [given]):
        print(f"building the {checkout.name}", file=sys.stderr)
        with processes.started([checkout.job("", ["sh", "-c", command])], environment()) as [shell]:
            status = shell.wait(None)
        failed = f"the build command failed with status {status}"
        if status == 0:
            _put_in_place(checkout.installed, checkout.own_import_folders())
        elif given is not None:
            raise checkout.failure(failed)
        elif is_needed:
            raise checkout.failure(failed, f"\nThat was {command}; give your own with --build")
        else:
            print(f"{checkout.name}: {failed}; going on without it", file=sys.stderr)


def _guessed_commands(root: Path, installed: Path) -> Iterator[str]:
    """Yield commands that install Python projects into `installed`, and build others in `build`."""
    for project in projects(root):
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


def _put_in_place(installed: Path, import_folders: list[Path]) -> None:
    """Copy what was built for each package among its sources, from where it is imported."""
    for package in (path for path in installed.glob("*") if path.is_dir()):
        for source in (folder / package.name for folder in import_folders if folder != installed):
            if (source / "__init__.py").exists():
                shutil.copytree(package, source, dirs_exist_ok=True)


def has_build_tools(project: Path) -> bool:
    """Say whether this environment has all that the project asks for, and can make a wheel."""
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
    texts = (text_of(project / name) for name in ("pyproject.toml", "setup.py"))
    return _backend(project) in _COMPILING_BACKENDS or any(map(_DECLARES_EXTENSIONS.search, texts))


def _backend(project: Path) -> str:
    return re.split("[.:]", _build_system(project).get("build-backend", "setuptools"))[0]


def _build_system(project: Path) -> dict[str, Any]:
    with suppress(ValueError, KeyError):
        return dict(tomllib.loads(text_of(project / "pyproject.toml"))["build-system"])
    return {}
