"""Asking git, whatever the environment that we were started in."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from kernbench.errors import UsageError

# A hook is given these, and they would point every later git at its repository and its index.
_OF_ONE_REPOSITORY = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_IMPLICIT_WORK_TREE"),
)
_WHOLE_TREE = "-c", "core.sparseCheckout=false", "-c", "index.sparse=false"


def without_hook_variables(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name not in _OF_ONE_REPOSITORY}


def run(
    folder: Path, *words: str, index: Path | None = None, given: str = "", otherwise: str = ""
) -> str:
    """With an `index` of our own, the user's is not touched. `otherwise` words a failure."""
    env = without_hook_variables(os.environ) | {"GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
    if index is not None:
        env["GIT_INDEX_FILE"] = str(index)
    command = ["git", *(_WHOLE_TREE if index else ()), *words]
    try:
        done = subprocess.run(
            command, cwd=folder, env=env, input=os.fsencode(given), capture_output=True
        )
    except FileNotFoundError:
        raise UsageError("git is not installed; install it, or give two folders") from None
    if done.returncode:
        said = os.fsdecode(done.stderr).strip()
        cause = said.partition("\n")[0].removeprefix("fatal: ")
        if "dubious ownership" in said:
            fix = said.rpartition("\n")[2].strip()
            raise UsageError(f"git {cause}, as it belongs to another user; run {fix}")
        raise UsageError(otherwise or f"git {words[0]} failed in {folder}: {cause}")
    return os.fsdecode(done.stdout)
