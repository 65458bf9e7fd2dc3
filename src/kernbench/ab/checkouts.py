"""Private copies of the two sides, so that nothing is built, imported or cached in the user's."""

from __future__ import annotations

import os
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from kernbench.ab import git
from kernbench.errors import UsageError

_NOT_COPIED = {".git", "__pycache__", ".benchmarks", ".mypy_cache", ".tox", "node_modules"}
_BENCHMARK_FILES = ("test_*.py", "*_test.py", "bench_*.py", "conftest.py", "suite.y*ml")
_BENCHMARK_FOLDERS = {"bench", "benchmark", "benchmarks"}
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
            raise UsageError(f"{folder} is not a folder; give two folders, or git revisions")
    if base.samefile(head):
        raise UsageError(f"both sides are {base}, and would always agree; give two folders")

    def copy(side: str, origin: Path) -> Checkout:
        _copy_folder(origin, scratch / side, scratch)
        return _mend_links(Checkout(side, scratch / side, scratch / side, origin.resolve()))

    return copy("base", base), copy("head", head)


def from_git(base: str, head: str | None, here: Path, scratch: Path) -> tuple[Checkout, Checkout]:
    """Two revisions. Without `head`, the working tree with its uncommitted and untracked files."""
    outside = f"{here} is not in a git repository; give two folders instead"
    top = Path(git.run(here, "rev-parse", "--show-toplevel", otherwise=outside).strip()).resolve()
    names = {"base": base} if head is None else {"base": base, "head": head}
    commits = {side: _commit(top, name) for side, name in names.items()}
    if commits["base"] == commits.get("head"):
        raise UsageError(f"{base} and {head} are one commit, and would always agree; give two")
    for side, commit in commits.items():
        _export(top, commit, scratch / side, scratch / "index")
    if head is None:
        _copy_working_tree(top, scratch / "head", scratch)
    inner = here.resolve().relative_to(top)
    pair = [
        Checkout(side, scratch / side, scratch / side / inner, top) for side in ("base", "head")
    ]
    for checkout in pair:
        checkout.folder.mkdir(parents=True, exist_ok=True)
    return _mend_links(pair[0]), _mend_links(pair[1])


def lend_benchmarks(head: Checkout, base: Checkout) -> None:
    """Give the base the head's tests, with their conftest and suite files, in place of its own."""
    for path in _benchmark_files(base.root):
        path.unlink()
    for path in _benchmark_files(head.root):
        copy = base.root / path.relative_to(head.root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)
        shutil.copy2(path, copy)


def _benchmark_files(root: Path) -> list[Path]:
    """A folder further down that holds no tests is the project's own code, whatever its name."""
    files = [path for path in root.rglob("*") if path.is_file()]
    tests = {path for path in files if any(map(path.match, _BENCHMARK_FILES))}
    above = {root / inner for path in tests for inner in path.relative_to(root).parents[:-1]}
    folders = {each for each in (*above, *root.iterdir()) if each.name in _BENCHMARK_FOLDERS}
    return [path for path in files if path in tests or not folders.isdisjoint(path.parents)]


def _commit(top: Path, revision: str) -> str:
    absent = f"git knows no revision {revision!r}; check the name, or fetch it (fetch-depth: 0)"
    wanted = "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"
    return git.run(top, "rev-parse", *wanted, otherwise=absent).strip()


def _export(repository: Path, commit: str, target: Path, index: Path) -> None:
    """Through an index of its own: a worktree would leave a trace, an archive drops files."""
    target.mkdir(parents=True, exist_ok=True)
    git.run(repository, "read-tree", "--no-sparse-checkout", commit, index=index)
    git.run(repository, "checkout-index", "--all", f"--prefix={target}/", index=index)
    entries = git.run(repository, "ls-files", "--stage", "-z", index=index).split("\0")
    index.unlink()
    for entry in entries:
        if entry.startswith(_SUBMODULE):
            details, _, name = entry.partition("\t")
            if (repository / name / ".git").exists():
                wanted = details.split()[1]
                absent = (
                    f"the submodule {name} lacks commit {wanted[:10]}, as a shallow clone of it "
                    f"does; run git -C {shlex.quote(str(repository / name))} fetch origin {wanted}"
                )
                git.run(repository / name, "cat-file", "-e", wanted, otherwise=absent)
                _export(repository / name, wanted, target / name, index)


def _export_left_out(top: Path, target: Path, index: Path) -> None:
    """The files that a sparse checkout does not have on disk."""
    entries = git.run(top, "ls-files", "--stage", "-t", "-z").split("\0")
    if left_out := [e[2:] for e in entries if e[:2] == "S " and not e[2:].startswith(_SUBMODULE)]:
        git.run(
            top, "update-index", "-z", "--index-info", index=index, given="\0".join([*left_out, ""])
        )
        git.run(top, "checkout-index", "--all", f"--prefix={target}/", index=index)
        index.unlink()


def _copy_working_tree(top: Path, target: Path, scratch: Path) -> None:
    _export_left_out(top, target, scratch / "index")
    listed = git.run(top, "ls-files", "--cached", "--others", "--exclude-standard", "-z")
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


def _mend_links(checkout: Checkout) -> Checkout:
    """A link that leaves the tree must lead where it did, and one into it must stay in the copy."""
    for folder, inner, names in os.walk(checkout.root):
        for link in (
            path for name in (*inner, *names) if (path := Path(folder, name)).is_symlink()
        ):
            original = checkout.origin / link.relative_to(checkout.root)
            target = Path(os.path.normpath(original.parent / link.readlink()))
            is_inside = target.is_relative_to(checkout.origin)
            if link.readlink().is_absolute() or not is_inside:
                link.unlink()
                link.symlink_to(
                    checkout.root / target.relative_to(checkout.origin) if is_inside else target
                )
    return checkout
