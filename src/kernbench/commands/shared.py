"""What several commands have in common: options, finding runs, and printing."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from kernbench.config import options, project
from kernbench.regression.verdicts import Conclusion
from kernbench.report import verdict_files, verdict_views
from kernbench.results import storage


def add_options(parser: ArgumentParser, *names: str) -> None:
    for name in names:
        parser.add_argument(f"--{name}", dest=name, **options.ALL[name].for_argparse)


def add_output(parser: ArgumentParser, help: str, required: bool = False) -> None:
    how: dict[str, Any] = {"action": "append", "type": Path, "default": [], "required": required}
    parser.add_argument("-o", "--output", metavar="FILE", help=f"{help} Repeatable.", **how)


def add_gate_options(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Exit status: 0 if all is well, 1 on a regression, 2 if no judgement is possible."
    )
    add_options(parser, "threshold", "allow")
    add_output(parser, "Also write the verdicts to a .md, .html, .json or .csv file.")


def values(given: Namespace) -> dict[str, Any]:
    """Give the checked options by name: the command line's, over the project's."""
    typed = {name: value for name, value in vars(given).items() if name in options.ALL}
    return project.values(typed, "--{}", Path(), Path.cwd())


def find_runs(wanted: list[str], values: Mapping[str, Any]) -> list[Path]:
    folder = values.get("storage", Path(".benchmarks"))
    folders = [folder, *(path for path in folder.glob("*") if path.is_dir())]
    return [storage.find(run, folders) for run in wanted]


def show(conclusion: Conclusion, destinations: list[Path]) -> int:
    """Print the verdicts and write them to `destinations`, and give the exit status."""
    print_lines(line for line, _ in verdict_views.terminal(conclusion))
    verdict_files.publish(conclusion, destinations)
    return conclusion.status


def print_lines(lines: Iterable[str]) -> None:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding))
