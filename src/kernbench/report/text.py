"""Keeping users' text as text, wherever it is shown."""

from __future__ import annotations

import csv
import io
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

WIDTH = 100
Line = tuple[str, tuple[str, ...]]
"""Text, and the names of pytest's styles for it."""

_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|~&$#!@:.()]")


def printable(text: str) -> str:
    """Escape the characters of `text` that would steer a terminal or break a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=indent,
        subsequent_indent=" " * len(indent),
        break_on_hyphens=False,
    )


def for_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", printable(text))


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """Yield a table of Markdown cells. A heading that ends in a colon is a column of figures."""
    yield f"| {' | '.join(heading.removesuffix(':') for heading in header)} |"
    yield f"|{'|'.join('--:' if heading.endswith(':') else '---' for heading in header)}|"
    yield from (f"| {' | '.join(cells)} |" for cells in rows)


def csv_table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(header)
    writer.writerows([_for_spreadsheet(c) if isinstance(c, str) else c for c in r] for r in rows)
    return buffer.getvalue()


def _for_spreadsheet(text: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
