"""`kernbench ab`: time two revisions in turns."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import Any

from kernbench.commands import shared
from kernbench.regression.verdicts import Policy
from kernbench.report import verdict_views


def add_to(commands: Any) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser(
        "ab",
        help="time two revisions in turns",
        usage="kernbench ab [options] BASE [HEAD] [-- pytest arguments]",
        epilog=shared.STATUSES,
    )
    parser.add_argument("base", metavar="BASE", help="A git revision, or the first of two folders.")
    parser.add_argument(
        "head", metavar="HEAD", nargs="?", help="A folder. Default: the working tree."
    )
    shared.add_options(parser, "build", "import-path")
    shared.add_gate_options(parser)
    return parser


def run(given: Namespace) -> int:
    from kernbench.ab import setup

    verdict_views.check_destinations(given.output)
    values = shared.values(given)
    how = given.pytest_arguments, values.get("build"), values.get("import-path", [])
    conclusion = setup.compare(given.base, given.head, *how, Policy.of(values, "--"))
    return shared.show(conclusion, given.output)
