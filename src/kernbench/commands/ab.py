"""`kernbench ab`: time two revisions in turns."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from kernbench.ab import comparison
from kernbench.commands import shared
from kernbench.errors import UsageError
from kernbench.report import verdict_files


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "kernbench ab [options] BASE [HEAD] [-- pytest arguments]"
    parser.add_argument("base", metavar="BASE", help="A git revision, or the first of two folders.")
    head = "A revision, or a folder. Default: the working tree."
    parser.add_argument("head", metavar="HEAD", nargs="?", help=head)
    shared.add_options(parser, "build", "import-path", "head-benchmarks", "timeout")
    shared.add_gate_options(parser)


def run(given: Namespace) -> int:
    # The controller supervises and judges, so these of pytest's options are taken as its own.
    own = ArgumentParser(add_help=False, allow_abbrev=False)
    own.add_argument("--kernbench-timeout", dest="timeout")
    own.add_argument("--kernbench-threshold", dest="threshold")
    own.add_argument("--kernbench-allow", dest="allow", action="append")
    own.add_argument("--kernbench-verdicts", dest="output", action="append", type=Path)
    own.add_argument("--kernbench-report", dest="report")
    own.add_argument("--kernbench-count", dest="wants_counts", action="store_true")
    own.add_argument("--kernbench-sanitize", dest="wants_sanitizer", nargs="?", const=True)
    _, pytest_arguments = own.parse_known_args(given.pytest_arguments, given)
    if given.wants_counts:
        raise UsageError("ab compares no counts; leave --kernbench-count out, or gate saved runs")
    if given.wants_sanitizer:
        raise UsageError("ab runs no sanitizer; give --kernbench-sanitize to a run of pytest")
    if given.report:
        print("ab makes no rows, so --kernbench-report has no effect; use -o", file=sys.stderr)
    verdict_files.check_destinations(given.output)
    conclusion = comparison.compare(given.base, given.head, pytest_arguments, shared.values(given))
    return shared.show(conclusion, given.output)
