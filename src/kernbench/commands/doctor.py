"""`kernbench doctor`: what this machine can measure, and how well."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import Any

from kernbench.commands import shared


def add_to(commands: Any) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser(
        "doctor", help="show what this machine can measure, and how well"
    )
    shared.add_options(parser, "threads")
    parser.add_argument("--refresh", action="store_true", help="Measure the ceilings again.")
    return parser


def run(given: Namespace) -> int:
    from kernbench.commands import examination

    for line in examination.report(shared.values(given).get("threads", 1), given.refresh):
        print(line, flush=True)
    return 0
