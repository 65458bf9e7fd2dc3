"""Writing a report in the format that a file's extension names."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path

from kernbench.errors import UsageError
from kernbench.report import sheets, web_page
from kernbench.report.content import Report
from kernbench.support import files

_FORMATS: dict[str, Callable[[Report], str]] = {
    ".html": web_page.render,
    ".htm": web_page.render,
    ".md": sheets.markdown,
    ".csv": sheets.csv,
}


def check_destinations(paths: Iterable[Path]) -> None:
    for path in paths:
        files.require_destination(path, _FORMATS)
        if _FORMATS[path.suffix.lower()] is web_page.render and find_spec("plotly") is None:
            raise UsageError(f"{path} needs Plotly for its charts; pip install plotly")


def write(report: Report, paths: Iterable[Path]) -> None:
    for path in paths:
        content = _FORMATS[path.suffix.lower()](report).encode(errors="backslashreplace")
        try:
            files.write_whole(path, content)
        except OSError as error:
            raise UsageError(f"cannot write the report: {error}; choose another path") from None
