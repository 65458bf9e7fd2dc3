"""Noticing that both sides have run one compiled file, although its sources differ."""

from __future__ import annotations

import filecmp
import re
import site
import sys
from collections.abc import Iterable
from pathlib import Path

_SOURCES = {
    *(".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inc", ".cu", ".cuh", ".s", ".asm"),
    *(".pyx", ".pxd", ".rs", ".zig", ".f", ".f90", ".ispc", ".cmake", ".mk"),
}
_RECIPES = {"CMakeLists.txt", "meson.build", "Makefile", "Cargo.toml"}
_EMBEDDED_SOURCE = re.compile(rb'#include|extern "C"|__global__|\bvoid\s+\w+\s*\(|-O[0-3s]\b')
_SYSTEM_FOLDERS = ("/usr", "/lib", "/lib64", "/opt", "/nix", "/gnu", "/dev", "/run", "/System")
# Where `make install` puts a project's library.
_LOCAL_FOLDER = Path("/usr/local/lib")


def changed_sources(base: Path, head: Path) -> list[Path]:
    """To be asked before anything is built. Python counts where it holds source to compile."""
    names = {
        path.relative_to(root)
        for root in (base, head)
        for path in root.rglob("*")
        if path.is_file()
    }

    def has_changed(name: Path) -> bool:
        both = [root / name for root in (base, head) if (root / name).is_file()]
        is_source = name.suffix.lower() in _SOURCES or name.name in _RECIPES
        if not (is_source or name.suffix == ".py") or (
            len(both) == 2 and filecmp.cmp(both[0], both[1], False)
        ):
            return False
        return is_source or any(_EMBEDDED_SOURCE.search(path.read_bytes()) for path in both)

    return sorted(filter(has_changed, names))


def unexplained(shared: Iterable[str], sources: list[Path]) -> list[str]:
    """Those of the files that both sides loaded which could have been built from `sources`."""
    known = (*_SYSTEM_FOLDERS, sys.prefix, sys.base_prefix, site.getusersitepackages())
    stems = {source.stem for source in sources}

    def could_be_ours(path: Path) -> bool:
        if path.parent == _LOCAL_FOLDER:
            return path.name.removeprefix("lib").partition(".")[0] in stems
        in_a_package = any((folder / "__init__.py").exists() for folder in path.parents)
        is_installed = in_a_package or "site-packages" in path.parts
        return not is_installed and not any(path.is_relative_to(Path(f).resolve()) for f in known)

    return sorted(file for file in shared if sources and could_be_ours(Path(file)))
