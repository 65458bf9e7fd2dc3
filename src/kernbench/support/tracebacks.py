"""Showing an error of the user's own code without kernbench's frames above it."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from types import TracebackType
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_MARK = "raised_by_users_code"


def mark_as_users(error: BaseException) -> None:
    """Say that a kernel or a reference raised it. Any other error keeps all of its frames."""
    vars(error)[_MARK] = True


def without_our_frames(entry: Callable[P, T]) -> Callable[P, T]:
    """For a public function that runs the user's code."""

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


def _from_users_code(frames: TracebackType | None) -> TracebackType | None:
    kept = []
    while frames:
        name = frames.tb_frame.f_globals.get("__name__", "")
        is_ours = name.startswith("kernbench.") and not name.startswith("kernbench.kernels.")
        kept += [frames] * (not is_ours and name != "contextlib")
        frames = frames.tb_next
    for each in reversed(kept):
        frames = TracebackType(frames, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return frames
