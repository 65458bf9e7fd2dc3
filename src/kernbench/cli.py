"""The `kernbench` command."""

from __future__ import annotations

import argparse
import sys
import traceback
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import kernbench
from kernbench.errors import KernbenchError, UsageError
from kernbench.report import report_files, survey, text, verdict_views
from kernbench.results import judge, saved_run, storage
from kernbench.results.verdicts import CANNOT_JUDGE, PASSED, REGRESSED, SLOWER, Conclusion, Policy

_INTERRUPTED = 130
_STATUSES = "Exit status: 0 if all is well, 1 on a regression, 2 if no judgement is possible."


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    cut = words.index("--") if "--" in words and words[0] == "ab" else len(words)
    parser = _parser()
    options, unknown = parser.parse_known_args(words[:cut])
    if unknown:
        hint = "; put pytest's after --" if options.run is _ab else ""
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
    parser = argparse.ArgumentParser(prog="kernbench", description=kernbench.__doc__)
    parser.add_argument("--version", action="version", version=kernbench.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    compare = commands.add_parser(
        "compare", help="judge one saved run by another", epilog=_STATUSES
    )
    compare.add_argument("old", metavar="OLD", help="a file, or a saved run's number or name")
    compare.add_argument("new", metavar="NEW", help="likewise")
    compare.add_argument("--storage", type=Path, default=Path(".benchmarks"), metavar="DIR")
    _add_gate_options(compare)
    compare.set_defaults(run=_compare)

    ab = commands.add_parser(
        "ab",
        help="time two revisions in turns",
        usage="kernbench ab [options] BASE [HEAD] [-- pytest arguments]",
        epilog=_STATUSES,
    )
    ab.add_argument("base", metavar="BASE", help="a git revision, or the first of two folders")
    ab.add_argument("head", metavar="HEAD", nargs="?", help="a folder. Default: the working tree")
    ab.add_argument(
        "--build", metavar="COMMAND", help="a shell command that builds a side in place"
    )
    ab.add_argument(
        "--import-path",
        action="append",
        default=[],
        metavar="DIR",
        help="a folder of the project to import from, besides the usual ones",
    )
    _add_gate_options(ab)
    ab.set_defaults(run=_ab)

    report = commands.add_parser(
        "report",
        help="show saved runs as a web page, Markdown or CSV",
        epilog="Exit status: 0 if all is well, 1 if it shows a regression, 2 on bad input.",
    )
    report.add_argument(
        "runs",
        metavar="RUN",
        nargs="+",
        help="files, or saved runs' numbers or names, oldest first",
    )
    report.add_argument(
        "-o",
        "--output",
        action="append",
        type=Path,
        required=True,
        metavar="FILE",
        help="a .html, .md or .csv file. Repeatable",
    )
    report.add_argument("--storage", type=Path, default=Path(".benchmarks"), metavar="DIR")
    report.add_argument("--threshold", help="for rows that set none. Default: 3%%")
    report.set_defaults(run=_report)

    doctor = commands.add_parser("doctor", help="show what this machine can measure, and how well")
    doctor.add_argument("--threads", type=_positive, default=1, help="for the CPU's ceilings")
    doctor.add_argument("--refresh", action="store_true", help="measure the ceilings again")
    doctor.set_defaults(run=_doctor)
    return parser


def _add_gate_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threshold", help="for rows that set none. Default: 3%%")
    parser.add_argument(
        "--allow", action="append", help="let pass: gone rows, a mismatch of hardware or method"
    )
    parser.add_argument(
        "-o",
        "--output",
        action="append",
        type=Path,
        default=[],
        metavar="FILE",
        help="also write the verdicts to a .md, .json or .csv file. Repeatable",
    )


def _positive(given: str) -> int:
    if not given.isdecimal() or int(given) < 1:
        raise argparse.ArgumentTypeError(f"{given!r} is not a whole number, 1 or more")
    return int(given)


def _policy(options: argparse.Namespace) -> Policy:
    verdict_views.check_destinations(options.output)
    return Policy.parse(options.threshold, options.allow, "--")


def _compare(options: argparse.Namespace) -> int:
    policy = _policy(options)
    old, new = _find_runs([options.old, options.new], options.storage)
    if old.is_file() and old.samefile(new):
        raise UsageError(f"OLD and NEW are both {old}, and would always agree; give two runs")
    baseline = storage.named_baseline(old)
    return _show(judge.run(saved_run.read(new).rows, baseline, policy, baseline.rows), options)


def _report(options: argparse.Namespace) -> int:
    policy = Policy.parse(options.threshold, None, "--")
    report_files.check_destinations(options.output)
    paths = _find_runs(options.runs, options.storage)
    for path, count in Counter(path.resolve() for path in paths).items():
        if count > 1:
            raise UsageError(f"{path} is given {count} times; give each run once, oldest first")
    alike = len({path.name for path in paths}) < len(paths)
    found = survey.of([survey.Run.read(p, str(p) if alike else p.name) for p in paths], policy)
    report_files.write(found, options.output)
    written = f"Wrote {', '.join(map(str, options.output))}."
    _print(map(text.printable, [found.headline, *found.failures, *found.notes, written]))
    return REGRESSED if SLOWER in found.conclusion.counts else PASSED


def _find_runs(wanted: list[str], folder: Path) -> list[Path]:
    folders = [folder, *(path for path in folder.glob("*") if path.is_dir())]
    return [storage.find(run, folders) for run in wanted]


def _ab(options: argparse.Namespace) -> int:
    from kernbench.ab import command

    sides = options.base, options.head, options.pytest_arguments
    return _show(command.run(*sides, options.build, options.import_path, _policy(options)), options)


def _show(conclusion: Conclusion, options: argparse.Namespace) -> int:
    _print(line for line, _ in verdict_views.terminal(conclusion))
    verdict_views.publish(conclusion, options.output)
    return conclusion.status


def _print(lines: Iterable[str]) -> None:
    encoding = sys.stdout.encoding
    print("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding))


def _doctor(options: argparse.Namespace) -> int:
    from kernbench import doctor

    for line in doctor.report(options.threads, options.refresh):
        print(line, flush=True)
    return PASSED
