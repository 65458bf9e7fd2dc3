"""Private copies of the two sides, so that nothing is built, imported or cached in the user's."""

from __future__ import annotations

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from kernbench.errors import UsageError

_NOT_COPIED = {".git", "__pycache__", ".benchmarks", ".mypy_cache", ".tox", "node_modules"}
_SUBMODULE = "160000"


@dataclass(frozen=True)
class Checkout:
    side: str
    root: Path
    folder: Path
    """Where pytest and the build command run."""
    origin: Path
    """The user's folder that this stands for."""


def from_folders(base: Path, head: Path, scratch: Path) -> tuple[Checkout, Checkout]:
    for folder in (base, head):
        if not folder.is_dir():
            raise UsageError(f"{folder} is not a folder; give two folders, or one git revision")
    if base.samefile(head):
        raise UsageError(f"both sides are {base}, and would always agree; give two folders")

    def copy(side: str, origin: Path) -> Checkout:
        _copy_folder(origin, scratch / side, scratch)
        return Checkout(side, scratch / side, scratch / side, origin.resolve())

    return copy("base", base), copy("head", head)


def from_git(revision: str, here: Path, scratch: Path) -> tuple[Checkout, Checkout]:
    """The revision, and the working tree with its uncommitted and untracked files."""
    outside = f"{here} is not in a git repository; give two folders instead"
    top = Path(_git(here, "rev-parse", "--show-toplevel", otherwise=outside).strip()).resolve()
    absent = f"git knows no revision {revision!r}; check the name, or fetch it (fetch-depth: 0)"
    wanted = "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"
    commit = _git(top, "rev-parse", *wanted, otherwise=absent).strip()
    _export(top, commit, scratch / "base", scratch / "index")
    _copy_working_tree(top, scratch / "head", scratch)
    inner = here.resolve().relative_to(top)
    base, head = (Checkout(s, scratch / s, scratch / s / inner, top) for s in ("base", "head"))
    for checkout in (base, head):
        checkout.folder.mkdir(parents=True, exist_ok=True)
    return base, head


def _export(repository: Path, commit: str, target: Path, index: Path) -> None:
    """Through an index of its own: a worktree would leave a trace, an archive drops files."""
    target.mkdir(parents=True, exist_ok=True)
    _git(repository, "read-tree", "--no-sparse-checkout", commit, index=index)
    _git(repository, "checkout-index", "--all", f"--prefix={target}/", index=index)
    entries = _git(repository, "ls-files", "--stage", "-z", index=index).split("\0")
    index.unlink()
    for entry in entries:
        if entry.startswith(_SUBMODULE):
            details, _, name = entry.partition("\t")
            if (repository / name / ".git").exists():
                _export(repository / name, details.split()[1], target / name, index)


def _copy_working_tree(top: Path, target: Path, scratch: Path) -> None:
    listed = _git(top, "ls-files", "--cached", "--others", "--exclude-standard", "-z")
    names = [Path(name) for name in dict.fromkeys(listed.split("\0")) if name]
    environments = [name.parent for name in names if name.name == "pyvenv.cfg"]
    for name in names:
        source, copy = top / name, target / name
        skipped = _NOT_COPIED.intersection(name.parts) or source.is_relative_to(scratch)
        if skipped or any(map(name.is_relative_to, environments)):
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        if source.is_symlink() or source.is_file():
            shutil.copy2(source, copy, follow_symlinks=False)
        elif (source / ".git").exists():
            _copy_working_tree(source, copy, scratch)


def _copy_folder(source: Path, target: Path, scratch: Path) -> None:
    def unwanted(folder: str, names: list[str]) -> list[str]:
        paths = (Path(folder, name) for name in names)
        return [
            path.name
            for path in paths
            if path.name in _NOT_COPIED
            or (path / "pyvenv.cfg").exists()
            or path.resolve() == scratch
            or not (path.is_symlink() or path.is_dir() or path.is_file())
        ]

    shutil.copytree(source, target, symlinks=True, ignore=unwanted)


def _git(folder: Path, *words: str, index: Path | None = None, otherwise: str = "") -> str:
    env = {**os.environ, "GIT_OPTIONAL_LOCKS": "0"}
    if index is not None:
        env["GIT_INDEX_FILE"] = str(index)
    try:
        done = subprocess.run(["git", *words], cwd=folder, env=env, capture_output=True)
    except FileNotFoundError:
        raise UsageError("git is not installed; install it, or give two folders") from None
    if done.returncode:
        cause = os.fsdecode(done.stderr).strip().partition("\n")[0]
        raise UsageError(otherwise or f"git {words[0]} failed in {folder}: {cause}")
    return os.fsdecode(done.stdout)
