"""Writing a conclusion in the format that a file's extension names."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from kernbench.errors import UsageError
from kernbench.regression.verdicts import Conclusion
from kernbench.report.verdict_views import as_csv, as_html, as_json, markdown
from kernbench.support import files

# GitHub drops a step's summary beyond 1 MB.
_MOST_IN_STEP_SUMMARY = 500
_FORMATS: dict[str, Callable[[Conclusion], str]] = {
    ".md": markdown,
    ".json": as_json,
    ".csv": as_csv,
    ".html": as_html,
}


def check_destinations(paths: Iterable[Path]) -> None:
    for path in paths:
        files.require_destination(path, _FORMATS)


def publish(conclusion: Conclusion, paths: Iterable[Path]) -> None:
    """Write each file in the format of its extension, and add to GitHub's step summary."""
    try:
        for path in paths:
            files.write_whole(path, _FORMATS[path.suffix.lower()](conclusion).encode())
        if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
            with Path(step_summary).open("a", encoding="utf-8") as summary:
                summary.write("\n" + markdown(conclusion, _MOST_IN_STEP_SUMMARY))
    except OSError as error:
        raise UsageError(f"cannot write the verdicts: {error}; choose another path") from None
