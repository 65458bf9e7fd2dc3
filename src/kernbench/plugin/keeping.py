"""Keeping the run on disk: row by row while it goes on, and whole at its end."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from kernbench.errors import UsageError
from kernbench.results import saving
from kernbench.results.journal import Journal
from kernbench.results.row_json import KEY
from kernbench.support import files

_TRIAL_BYTES = 4096
_MOST_KEPT = 100


@dataclass
class Destination:
    """A file, or a folder in which the run takes the next number."""

    place: Path
    name: str | None
    has_samples: bool
    journal: Journal | None = None
    written: Path | None = None
    is_given_up: bool = False

    def require_usable(self) -> None:
        """Permissions do not tell of a full disk or a read-only mount, so something is written."""
        if self.name is None:
            files.require_place_for(self.place)
        if self.is_stream:
            return
        start = self.place.resolve().parent if self.name is None else self.place.resolve()
        folder = next(each for each in (start, *start.parents) if os.path.lexists(each))
        try:
            with tempfile.TemporaryFile(dir=folder, buffering=0) as trial:
                trial.write(bytes(_TRIAL_BYTES))
        except OSError as error:
            raise UsageError(self.complaint(error)) from None

    @property
    def is_stream(self) -> bool:
        """A pipe or a terminal can be written only once."""
        return self.name is None and self.place.exists() and not self.place.is_file()

    def write(self, content: bytes) -> Path:
        if self.name is None or self.written:
            self.written = self.written or self.place
            files.write_whole(self.written, content)
        else:
            self.written = saving.save_numbered(self.place, self.name, content)
        return self.written

    def keep(self, head: Callable[[], str], rows: list[str], our_part: str) -> None:
        """A failure is left for the end of the run to meet again, and to report."""
        if self.is_stream or self.is_given_up or not (rows or self.journal):
            return
        ending = Journal.ending(KEY, our_part)
        try:
            if self.journal:
                self.journal.add(rows, ending)
            else:
                opening = Journal.opening(head(), rows)
                self.journal = Journal(
                    self.write(opening + ending), len(opening), len(opening + ending)
                )
        except OSError:
            self.is_given_up = True

    def complaint(self, error: OSError) -> str:
        cause = error.strerror or error
        return f"cannot save the run in {self.place}: {cause}; free space, or choose another place"


def first_few(entries: Mapping[str, Any]) -> dict[str, Any]:
    """What is written again after every test must not grow with the run."""
    return dict(islice(entries.items(), _MOST_KEPT))
