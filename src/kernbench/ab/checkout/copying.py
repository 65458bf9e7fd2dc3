"""Copying the base and the head, so that nothing is built or cached in the user's folders."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from kernbench.ab.checkout import git
from kernbench.ab.checkout.checkout import Checkout
from kernbench.errors import UsageError

_NOT_COPIED = {".git", "__pycache__", ".benchmarks", ".mypy_cache", ".tox", "node_modules"}
_BENCHMARK_FILES = ("test_*.py", "*_test.py", "bench_*.py", "conftest.py", "suite.y*ml")
_BENCHMARK_FOLDERS = {"bench", "benchmark", "benchmarks"}
_SUBMODULE = "160000"


def copy_both(
    base: str, head: str | None, scratch: Path, import_paths: Sequence[str]
) -> list[Checkout]:
    """Copy two folders or two revisions. No `head` means the working tree, with untracked files."""
    roots, inner = [scratch / "base", scratch / "head"], Path()
    if head is not None and Path(base).is_dir():
        origins = [Path(base).resolve(), Path(head).resolve()]
        if not origins[1].is_dir():
            raise UsageError(f"{head} is not a folder; give two folders, or git revisions")
        if origins[0].samefile(origins[1]):
            raise UsageError(f"both sides are {base}, and would always agree; give two folders")
        for origin, root in zip(origins, roots, strict=True):
            _copy_folder(origin, root, scratch)
    else:
        origins = [_copy_revisions(base, head, scratch)] * 2
        inner = Path.cwd().resolve().relative_to(origins[0])
    for origin, root in zip(origins, roots, strict=True):
        (root / inner).mkdir(parents=True, exist_ok=True)
        _mend_links(root, origin)
    for path in import_paths:
        if Path(path).is_absolute() or ".." in Path(path).parts:
            raise UsageError(f"--import-path {path} must be relative to the project's root")
        if not (roots[1] / path).is_dir():
            raise UsageError(f"--import-path {path} is not a folder of the project")
    return [
        Checkout(
            roots[own],
            roots[other],
            roots[own] / inner,
            [origins[own], origins[other]],
            import_paths,
        )
        for own, other in ((0, 1), (1, 0))
    ]


def lend_benchmarks(base: Checkout, head: Checkout) -> None:
    """Give the base the head's tests, with their conftest and suite files, in place of its own."""
    for path in _benchmark_files(base.root):
        path.unlink()
    for path in _benchmark_files(head.root):
        copy = base.root / path.relative_to(head.root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)
        shutil.copy2(path, copy)


def _benchmark_files(root: Path) -> list[Path]:
    """List the tests, conftest and suite files, and all that is in a folder of benchmarks."""
    files = [path for path in root.rglob("*") if path.is_file()]
    tests = {path for path in files if any(map(path.match, _BENCHMARK_FILES))}
    above = {root / inner for path in tests for inner in path.relative_to(root).parents[:-1]}
    # A folder further down that holds no tests is the project's own code, whatever its name.
    folders = {each for each in (*above, *root.iterdir()) if each.name in _BENCHMARK_FOLDERS}
    return [path for path in files if path in tests or not folders.isdisjoint(path.parents)]


def _copy_revisions(base: str, head: str | None, scratch: Path) -> Path:
    """Copy from the repository around the current folder, and give its top."""
    refusal = f"git cannot use {Path.cwd()} as a repository; mend that, or give two folders instead"
    top = Path(
        git.run(Path.cwd(), "rev-parse", "--show-toplevel", otherwise=refusal).strip()
    ).resolve()
    old, new = _commit(top, base), None if head is None else _commit(top, head)
    if old == new:
        raise UsageError(f"{base} and {head} are one commit, and would always agree; give two")
    _export(top, old, scratch / "base", scratch / "index")
    if new is None:
        _copy_working_tree(top, scratch / "head", scratch)
    else:
        _export(top, new, scratch / "head", scratch / "index")
    return top


def _commit(top: Path, revision: str) -> str:
    absent = f"git knows no revision {revision!r}; check the name, or fetch it (fetch-depth: 0)"
    wanted = "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"
    return git.run(top, "rev-parse", *wanted, otherwise=absent).strip()


def _export(repository: Path, commit: str, target: Path, index: Path) -> None:
    """Write a commit's files, and those of its submodules, to `target`."""
    # Through an index of its own: a worktree would leave a trace, and an archive drops files.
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
    """Write to `target` the files that a sparse checkout does not have on disk."""
    entries = git.run(top, "ls-files", "--stage", "-t", "-z").split("\0")
    if left_out := [e[2:] for e in entries if e[:2] == "S " and not e[2:].startswith(_SUBMODULE)]:
        listed = "\0".join([*left_out, ""])
        git.run(top, "update-index", "-z", "--index-info", index=index, given=listed)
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


def _mend_links(root: Path, origin: Path) -> None:
    """Make a link that leaves the tree lead where it did, and one into it stay in the copy."""
    for folder, inner, names in os.walk(root):
        for link in filter(Path.is_symlink, (Path(folder, name) for name in (*inner, *names))):
            original = origin / link.relative_to(root)
            target = Path(os.path.normpath(original.parent / link.readlink()))
            is_inside = target.is_relative_to(origin)
            if link.readlink().is_absolute() or not is_inside:
                link.unlink()
                link.symlink_to(root / target.relative_to(origin) if is_inside else target)
