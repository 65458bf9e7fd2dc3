"""Leaving kernbench's frames out of the errors of the user's own code, and out of warnings."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from types import FrameType, TracebackType
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_MARK = "raised_by_users_code"


def mark_as_users(error: BaseException) -> None:
    """Say that a kernel or a reference raised it. Any other error keeps all of its frames."""
    vars(error)[_MARK] = True


def without_our_frames(entry: Callable[P, T]) -> Callable[P, T]:
    """Decorate a public function, so that an error of the user's code shows only its frames."""

    @wraps(entry)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        __tracebackhide__ = True
        try:
            return entry(*args, **kwargs)
        except Exception as error:
            if _MARK in vars(error):
                error.__traceback__ = _from_users_code(error.__traceback__)
            raise

    return run


def users_stack_level() -> int:
    """The `stacklevel` with which the caller's warning names the user's nearest line."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and not _is_users(frame):
        level, frame = level + 1, frame.f_back
    return level


def _is_users(frame: FrameType) -> bool:
    name = frame.f_globals.get("__name__", "")
    is_ours = name.startswith("kernbench.") and not name.startswith("kernbench.kernels.")
    return not is_ours and name != "contextlib"


def _from_users_code(frames: TracebackType | None) -> TracebackType | None:
    kept = []
    while frames:
        kept += [frames] * _is_users(frames.tb_frame)
        frames = frames.tb_next
    for each in reversed(kept):
        frames = TracebackType(frames, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return frames
