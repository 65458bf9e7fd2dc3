"""The `kernbench` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

import kernbench
from kernbench.errors import KernbenchError

OK, BAD_INPUT = 0, 2


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        return int(options.run(options))
    except KernbenchError as error:
        print(f"kernbench: {error}", file=sys.stderr)
        return BAD_INPUT


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="kernbench", description=kernbench.__doc__)
    parser.add_argument("--version", action="version", version=kernbench.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    doctor = commands.add_parser("doctor", help="show what this machine can measure, and how well")
    doctor.add_argument("--threads", type=_positive, default=1, help="for the CPU's ceilings")
    doctor.add_argument("--refresh", action="store_true", help="measure the ceilings again")
    doctor.set_defaults(run=_doctor)
    return parser


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, 1 or more")
    return int(text)


def _doctor(options: argparse.Namespace) -> int:
    from kernbench import doctor

    for line in doctor.report(options.threads, options.refresh):
        print(line, flush=True)
    return OK
