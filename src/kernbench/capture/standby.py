"""`--kernbench-reproducers`: a reproducer is on disk before each call, in case that one crashes."""

from __future__ import annotations

import shutil
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kernbench.call.binding import Binding
from kernbench.call.call import Call
from kernbench.capture.reproducer import Reproducer
from kernbench.errors import add_lines
from kernbench.workers import crash_context


class Standby:
    def __init__(self, folder: Path, title: str) -> None:
        self._folder, self._title = folder, title
        self._path: Path | None = None
        self._key: object = None
        self.reproducer: Reproducer | None = None

    def update(self, call: Call, binding: Binding, options: Mapping[str, Any]) -> None:
        """Have a reproducer of the loaded draw on disk, in place of the earlier one."""
        key = weakref.ref(binding), binding.draw, dict(options)
        if key != self._key:
            self.clear()
            self._key, self.reproducer = key, Reproducer(call, binding, options, is_limited=False)
            self._path = self.reproducer.write(self._folder, self._title)
            crash_context.note_reproducer(str(self._path))

    def keep(self, error: Exception) -> None:
        """Leave the error's own reproducer on disk, or else the one of the latest call."""
        if own := getattr(error, "_reproducer", None):
            self.clear()
            self._path = own.write(self._folder, self._title)
        if self._path:
            add_lines(error, f"reproducer: {self._path}")
        self._path = None
        self.clear()

    def clear(self) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)
            shutil.rmtree(self._path.with_name(self._path.stem.removeprefix("test_")))
        self._path = self._key = self.reproducer = None
        crash_context.note_reproducer("")
