"""A run's file while the run goes on: valid at every moment, and marked as incomplete."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path


class Journal:
    """New rows are written over the file's ending, so that each costs the same."""

    def __init__(self, path: Path, rows_end: int, size: int) -> None:
        self.path, self._rows_end, self._size = path, rows_end, size

    @staticmethod
    def opening(head: str, rows: Sequence[str]) -> bytes:
        """`head` is a JSON object of all that comes before the rows."""
        return f'{head.rstrip()[:-1]}, "benchmarks": [{",".join(rows)}'.encode()

    @staticmethod
    def ending(key: str, part: str) -> bytes:
        return f'], "{key}": {part}}}'.encode()

    def add(self, rows: Sequence[str], ending: bytes) -> None:
        added = "".join(f",\n{row}" for row in rows).encode()
        content = (added + ending).ljust(self._size - self._rows_end)
        descriptor = os.open(self.path, os.O_WRONLY)
        try:
            # Spaces first: a disk that is full then leaves the file as valid as it was.
            room = self._rows_end + len(content) - self._size
            if os.pwrite(descriptor, b" " * room, self._size) < room:
                raise OSError("the disk is full")
            os.pwrite(descriptor, content, self._rows_end)
        finally:
            os.close(descriptor)
        self._rows_end, self._size = self._rows_end + len(added), self._size + room
