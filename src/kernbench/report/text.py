"""Keeping users' text as text, wherever it is shown."""

from __future__ import annotations

import re
import textwrap

WIDTH = 100
Line = tuple[str, tuple[str, ...]]
"""Text, and the names of pytest's styles for it."""

_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|~&$#!@:.()]")


def printable(text: str) -> str:
    """Nothing that steers a terminal or breaks a line."""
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


def for_spreadsheet(text: str) -> str:
    """A leading apostrophe keeps a cell from being run as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
