"""Which phase and whose code is running now, so that a crash or a device's fault can be placed.

A worker keeps this in a mapped file, which its supervisor reads when the worker is lost.
"""

from __future__ import annotations

import mmap
from pathlib import Path

_FIELD = 256
_PHASE, _RUNNING = slice(0, _FIELD), slice(_FIELD, 2 * _FIELD)
_ATTRIBUTE = "kernbench_crash_context"
_memory: bytearray | mmap.mmap = bytearray(2 * _FIELD)


def create(path: Path) -> None:
    """Make the empty file that a worker is to `share`."""
    path.write_bytes(bytes(2 * _FIELD))


def share(path: str) -> None:
    """Keep this process's context in the file from now on."""
    global _memory
    with Path(path).open("r+b") as file:
        _memory = mmap.mmap(file.fileno(), 2 * _FIELD)


def note_phase(words: str) -> None:
    _write(_PHASE, words)
    _write(_RUNNING, "")


def note_running(words: str) -> None:
    _write(_RUNNING, words)


def attach_to(error: Exception) -> None:
    """Record on an error the context in which it was first caught."""
    vars(error).setdefault(_ATTRIBUTE, _in_words(_memory))


def of(error: Exception | None) -> str:
    """Give the context that is attached to an error, or else the present one."""
    return getattr(error, _ATTRIBUTE, "") or _in_words(_memory)


def read(path: Path) -> str:
    """Give a worker's last context, such as " in the reference, during the first check"."""
    return _in_words(path.read_bytes())


def _in_words(content: bytes | bytearray | mmap.mmap) -> str:
    phase, running = (
        content[at].rstrip(b"\0").decode(errors="ignore") for at in (_PHASE, _RUNNING)
    )
    return f" in {running}" * bool(running) + f", during {phase}" * bool(phase)


def _write(field: slice, words: str) -> None:
    _memory[field] = words.encode(errors="replace")[:_FIELD].ljust(_FIELD, b"\0")
