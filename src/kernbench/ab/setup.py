"""Setting up the two sides, and clearing them away again."""

from __future__ import annotations

import os
import signal
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kernbench.ab import checkouts
from kernbench.ab.controller import Controller
from kernbench.ab.side import Side
from kernbench.errors import UsageError
from kernbench.regression.verdicts import Conclusion, Policy

_STOPS = ("SIGINT", "SIGTERM", "SIGHUP")


def compare(
    base: str,
    head: str | None,
    pytest_arguments: Sequence[str],
    build: str | None,
    import_paths: Sequence[str],
    policy: Policy,
    timeout: float,
) -> Conclusion:
    """`base` is a git revision, or a folder; `head` is a folder, or None for the working tree."""
    if os.name != "posix":
        raise UsageError("kernbench ab needs Linux or macOS; use --kernbench-gate here")
    for path in import_paths:
        if Path(path).is_absolute() or ".." in Path(path).parts:
            raise UsageError(f"--import-path {path} must be relative to the project's root")
    # CI cancels a job with SIGTERM, which must clear up as Ctrl-C does.
    stops = [signal.Signals[name] for name in _STOPS]
    earlier = {stop: signal.signal(stop, signal.default_int_handler) for stop in stops}
    try:
        with tempfile.TemporaryDirectory(prefix="kernbench-ab-") as folder:
            pair = _check_out(base, head, Path(folder).resolve())
            for path in import_paths:
                if not (pair[1].root / path).is_dir():
                    raise UsageError(f"--import-path {path} is not a folder of the project")
            sides = [
                Side(a, b, pytest_arguments, import_paths, timeout) for a, b in (pair, pair[::-1])
            ]
            for side in sides if build else ():
                print(f"building the {side.name}", file=sys.stderr)
                side.build(build or "")
            return Controller(sides, policy).conclude(base)
    finally:
        for stop, handler in earlier.items():
            signal.signal(stop, handler)


def _check_out(
    base: str, head: str | None, scratch: Path
) -> tuple[checkouts.Checkout, checkouts.Checkout]:
    try:
        if head is not None:
            return checkouts.from_folders(Path(base), Path(head), scratch)
        return checkouts.from_git(base, Path.cwd(), scratch)
    except OSError as error:
        raise UsageError(f"cannot copy the two sides to {scratch.parent}: {error}") from None
