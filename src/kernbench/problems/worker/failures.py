"""From an error to a row's status and its whole cause."""

from __future__ import annotations

import os
import traceback
from pathlib import Path
from typing import Any

from kernbench.errors import AccuracyError, KernbenchError
from kernbench.problems import statuses
from kernbench.problems.task import ERROR_FIELDS
from kernbench.problems.worker.loading import MissingEntry
from kernbench.workers import crash_context
from kernbench.workers.processes import CRASHED

CANDIDATE, BASELINE = "candidate", "baseline"
# A compiler's output can run to megabytes.
_LONGEST_CAUSE = 20_000
_DEEPEST_STACK = 8
_PACKAGE = str(Path(__file__).parents[2]) + os.sep


def fields(error: BaseException, is_candidates: bool, has_faulted: bool) -> dict[str, Any]:
    """A row's fields for an error. `is_candidates` says if the candidate's own code raised it."""
    if isinstance(error, AccuracyError):
        is_wrong = error.implementation == CANDIDATE and not error._is_undecided
        return {
            "status": statuses.WRONG if is_wrong else statuses.UNJUDGED,
            "cause": str(error).removeprefix(f"{CANDIDATE}: "),
            **{name: getattr(error, name) for name in ERROR_FIELDS},
        }
    if not isinstance(error, Exception) or has_faulted:
        words = "it left the device unusable" if has_faulted else "it tried to end the process"
        context = crash_context.of(error if isinstance(error, Exception) else None)
        return {"status": CRASHED, "cause": f"{words}{context}: {in_full(error)}"}
    if isinstance(error, MissingEntry):
        return {"status": statuses.INVALID, "cause": str(error)}
    status = statuses.RAISED if is_candidates else statuses.UNJUDGED
    return {"status": status, "cause": in_full(error)}


def in_full(error: BaseException) -> str:
    """Its type and whole message, and then the lines of the user's code that led to it."""
    if isinstance(error, KernbenchError):
        return str(error)
    described = traceback.TracebackException.from_exception(error)
    lines = list(described.format_exception_only())
    if isinstance(error, SyntaxError):
        # Python puts its message after the line that it is about.
        lines.sort(key=lambda line: line.startswith(" "))
    frames = [f for f in described.stack if not f.filename.startswith((_PACKAGE, "<frozen"))]
    lines += traceback.format_list(frames[-_DEEPEST_STACK:])
    text = "".join(lines).replace(f"{Path.cwd()}{os.sep}", "").strip()
    if len(text) > _LONGEST_CAUSE:
        return f"{text[: _LONGEST_CAUSE // 2]}\n...\n{text[-_LONGEST_CAUSE // 2 :]}"
    return text
