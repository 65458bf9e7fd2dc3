"""Running git, whatever the environment that we were started in."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from kernbench.errors import UsageError

# A hook is given these, and they would point every later git at its repository and its index.
_OF_ONE_REPOSITORY = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_IMPLICIT_WORK_TREE"),
)
_WHOLE_TREE = "-c", "core.sparseCheckout=false", "-c", "index.sparse=false"


def clean_environment() -> dict[str, str]:
    """Give our environment without the variables that git sets for a hook."""
    return {name: value for name, value in os.environ.items() if name not in _OF_ONE_REPOSITORY}


def run(
    folder: Path, *words: str, index: Path | None = None, given: str = "", otherwise: str = ""
) -> str:
    """Give git's output for the input `given`. An `index` of our own spares the user's.

    A failure is worded by `otherwise`, and quotes git, which often names the fix itself.
    """
    env = clean_environment() | {"GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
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
        lines = [
            otherwise or f"git {words[0]} failed in {folder}",
            *os.fsdecode(done.stderr).splitlines(),
        ]
        raise UsageError("\n  ".join(filter(None, lines)))
    return os.fsdecode(done.stdout)
