"""Writing a run's file."""

from __future__ import annotations

import itertools
import json
import platform
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kernbench.errors import UsageError
from kernbench.results import row_json, storage
from kernbench.results.record import FORMAT
from kernbench.results.row import FailedRow, Row
from kernbench.support import files


def our_part(environments: Mapping[str, Any], failed_rows: Iterable[FailedRow]) -> dict[str, Any]:
    """What a run holds under its key `kernbench`.

    Failed rows stay out of `benchmarks`, where every reader expects a time.
    """
    failed = [vars(row) for row in failed_rows]
    part = {"format": FORMAT, "environments": dict(environments)}
    return part | {"failed_rows": failed} if failed else part


def save(path: Path, rows: Sequence[Row], failed_rows: Sequence[FailedRow]) -> None:
    """A script's rows, in the form that `--benchmark-json` gives a test's."""
    import pytest_benchmark
    from pytest_benchmark.utils import get_commit_info

    environments = {row.record.environment: row.environment for row in rows}
    run = {
        "machine_info": {
            "node": platform.node(),
            "machine": platform.machine(),
            "python_version": platform.python_version(),
            "system": platform.system(),
            "release": platform.release(),
            "cpu": {"brand_raw": rows[0].environment["host"]},
        },
        "commit_info": get_commit_info(),
        "benchmarks": list(map(row_json.written, rows)),
        "datetime": datetime.now(UTC).isoformat(),
        "version": pytest_benchmark.__version__,
        row_json.KEY: our_part(environments, failed_rows),
    }
    files.require_place_for(path)
    try:
        files.write_whole(path, json.dumps(run, indent=4, allow_nan=False).encode())
    except OSError as error:
        raise UsageError(f"cannot save the run: {error}; choose another path") from None


def save_numbered(folder: Path, name: str, content: bytes) -> Path:
    """Under the next free number, which no other process can take meanwhile."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(storage.last_number(folder) + 1):
        claim, path = folder / f".{number:04}.claim", folder / f"{number:04}_{name}.json"
        with suppress(FileExistsError):
            claim.touch(exist_ok=False)
            try:
                # Another process may have claimed, saved and let go since the folder was listed.
                if storage.last_number(folder) < number:
                    files.write_whole(path, content)
                    return path
            finally:
                claim.unlink()
    raise AssertionError
