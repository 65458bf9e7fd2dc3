"""Setting up the two sides, and clearing them away again."""

from __future__ import annotations

import os
import signal
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kernbench.ab import building, checkouts
from kernbench.ab.binaries import Binaries
from kernbench.ab.checkouts import Checkout
from kernbench.ab.controller import Controller
from kernbench.ab.side import CannotJudge, Side
from kernbench.errors import UsageError, first_line
from kernbench.regression.verdicts import Conclusion, Policy

_STOPS = ("SIGINT", "SIGTERM", "SIGHUP")


@dataclass(frozen=True)
class Request:
    base: str
    """A git revision, or a folder."""
    head: str | None
    """Likewise, or None for the working tree."""
    pytest_arguments: Sequence[str]
    build: str | None
    import_paths: Sequence[str]
    uses_head_benchmarks: bool
    timeout: float


def compare(request: Request, policy: Policy) -> Conclusion:
    if os.name != "posix":
        raise UsageError("kernbench ab needs Linux or macOS; use --kernbench-gate here")
    for path in request.import_paths:
        if Path(path).is_absolute() or ".." in Path(path).parts:
            raise UsageError(f"--import-path {path} must be relative to the project's root")
    # CI cancels a job with SIGTERM, which must clear up as Ctrl-C does.
    stops = [signal.Signals[name] for name in _STOPS]
    earlier = {stop: signal.signal(stop, signal.default_int_handler) for stop in stops}
    try:
        with tempfile.TemporaryDirectory(prefix="kernbench-ab-") as folder:
            base, head = _check_out(request, Path(folder).resolve())
            binaries = Binaries(base.root, head.root)
            how = request.pytest_arguments, request.import_paths, request.timeout
            sides = [Side(base, head, *how), Side(head, base, *how)]
            for side in sides:
                _build(side, request.build, is_needed=bool(binaries.changed))
            return Controller(sides, policy, binaries).conclude(request.base)
    finally:
        for stop, handler in earlier.items():
            signal.signal(stop, handler)


def _check_out(request: Request, scratch: Path) -> tuple[Checkout, Checkout]:
    try:
        if request.head is not None and Path(request.base).is_dir():
            base, head = checkouts.from_folders(Path(request.base), Path(request.head), scratch)
        else:
            base, head = checkouts.from_git(request.base, request.head, Path.cwd(), scratch)
        if request.uses_head_benchmarks:
            checkouts.lend_benchmarks(head, base)
    except OSError as error:
        raise UsageError(f"cannot copy the two sides to {scratch.parent}: {error}") from None
    for path in request.import_paths:
        if not (head.root / path).is_dir():
            raise UsageError(f"--import-path {path} is not a folder of the project")
    return base, head


def _build(side: Side, given: str | None, is_needed: bool) -> None:
    """A build that we have guessed may fail, so long as nothing that it would compile differs."""
    guessed = building.commands(side.checkout.root, side.installed)
    for command in guessed if given is None else filter(None, [given]):
        print(f"building the {side.name}", file=sys.stderr)
        try:
            side.build(command)
        except CannotJudge as failure:
            if given is not None:
                raise
            if is_needed:
                raise CannotJudge(
                    f"{failure}\nThat was {command}; give your own with --build"
                ) from None
            print(f"{first_line(failure).partition(';')[0]}; going on without it", file=sys.stderr)
