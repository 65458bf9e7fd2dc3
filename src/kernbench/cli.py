"""The `kernbench` command."""

from __future__ import annotations

import argparse
import sys
import traceback
from collections.abc import Sequence

from kernbench.commands import ab, compare, doctor, report
from kernbench.errors import KernbenchError
from kernbench.regression.verdicts import CANNOT_JUDGE
from kernbench.support.version import VERSION

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    cut = words.index("--") if "--" in words and words[0] == "ab" else len(words)
    parser = _parser()
    options, unknown = parser.parse_known_args(words[:cut])
    if unknown:
        hint = "; put pytest's after --" if options.run is ab.run else ""
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
    options.pytest_arguments = words[cut + 1 :]
    try:
        return int(options.run(options))
    except KernbenchError as error:
        print(f"kernbench: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        print("kernbench: interrupted", file=sys.stderr)
        return _INTERRUPTED
    except Exception:  # noqa: BLE001 - Python's own status for a crash, 1, would mean a regression
        traceback.print_exc()
    return CANNOT_JUDGE


def _parser() -> argparse.ArgumentParser:
    description = "Compare and report saved runs of kernbench, or time two revisions in turns."
    parser = argparse.ArgumentParser(prog="kernbench", description=description)
    parser.add_argument("--version", action="version", version=VERSION)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (compare, ab, report, doctor):
        command.add_to(commands).set_defaults(run=command.run)
    return parser
