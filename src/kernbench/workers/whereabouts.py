"""What a worker is running just now, kept in a shared file that outlasts a crash."""

from __future__ import annotations

import mmap
import os
from pathlib import Path

_FIELD = 256
_PHASE, _RUNNING = slice(0, _FIELD), slice(_FIELD, 2 * _FIELD)
_board: mmap.mmap | None = None


def create(path: Path) -> None:
    """Or clear it, without ever shortening a file that a worker has mapped."""
    with path.open("r+b" if path.exists() else "wb") as file:
        file.write(bytes(2 * _FIELD))


def share(path: str) -> None:
    global _board
    descriptor = os.open(path, os.O_RDWR)
    _board = mmap.mmap(descriptor, 2 * _FIELD)
    os.close(descriptor)


def note_phase(words: str) -> None:
    _write(_PHASE, words)
    _write(_RUNNING, "")


def note_running(words: str) -> None:
    _write(_RUNNING, words)


def read(path: Path) -> str:
    """Words to follow the cause of a worker's end, or none."""
    content = path.read_bytes()
    phase, running = (
        content[at].rstrip(b"\0").decode(errors="ignore") for at in (_PHASE, _RUNNING)
    )
    return f" in {running}" * bool(running) + f", during {phase}" * bool(phase)


def _write(field: slice, words: str) -> None:
    if _board is not None:
        _board[field] = words.encode(errors="replace")[:_FIELD].ljust(_FIELD, b"\0")
