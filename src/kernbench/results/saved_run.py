"""Reading a saved run: ours, or any of pytest-benchmark's from 2.5 on."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kernbench import files, units
from kernbench.errors import UsageError
from kernbench.results.record import FORMAT, KEPT_SAMPLES

LARGEST_FILE = 256 * 10**6
PROCESSOR_KEY = "kernbench_processor"
STATS = ("median", "min", "max", "mean", "iqr", "rounds")
_HOW_TO_SAVE = "give a file from --benchmark-save or --benchmark-json"
# Within a string the closing quote would be escaped, so this matches only a key and its list.
_SAMPLES = re.compile(r'"(data|samples)": ?\[[-+.0-9eE, \t\r\n]*\]')


@dataclass(frozen=True)
class Reading:
    """One clock's median in seconds, with half its 95% interval within the run as a fraction."""

    seconds: float
    margin: float
    method: dict[str, Any]
    """What must be equal before two readings can be compared."""
    mean: float | None = None
    """Without the slowest sample."""


@dataclass(frozen=True)
class SavedRow:
    name: str
    test: str
    readings: dict[str, Reading]
    clock: str = "wall"
    device: str | None = None
    error: float | None = None
    threshold: float | None = None
    budget: float | None = None
    sizes: str = ""
    launches: float = 1
    probe: list[float] | None = None
    """The host's speed: seconds for a fixed piece of Python meanwhile, at best and at worst."""
    source: str = ""
    """The name of the file that it was read from."""


@dataclass(frozen=True)
class SavedRun:
    path: Path
    rows: dict[str, SavedRow] = field(repr=False)
    failed_gate: bool
    kept: dict[str, str] = field(repr=False)
    """Rows whose baseline is still an earlier run's, with that run's file name."""


def read(path: Path) -> SavedRun:
    return from_content(load(path, with_samples=False), path)


def load(path: Path, *, with_samples: bool) -> dict[str, Any]:
    """The file's JSON. Samples are most of it, so they are thinned or dropped as it is read."""
    if path.is_file() and (size := path.stat().st_size) > LARGEST_FILE:
        raise UsageError(
            f"{path} has {units.format_bytes(size)}, and at most "
            f"{units.format_bytes(LARGEST_FILE)} can be read; "
            "save with --benchmark-save, which leaves out the raw samples"
        )
    return _parse(path, with_samples)


def from_content(content: Mapping[str, Any], path: Path) -> SavedRun:
    with blaming(path):
        ours = content.get("kernbench") or {}
        _require_known_format(ours, path)
        processor, rows = processor_of(content.get("machine_info") or {}), {}
        for entry in content["benchmarks"]:
            _require_known_format((entry.get("extra_info") or {}).get("kernbench") or {}, path)
            row = parse_row(entry, ours.get("environments") or {}, processor)
            if row.name in rows:
                raise ValueError(f"it has two rows named {row.name!r}")
            rows[row.name] = replace(row, source=path.name)
        kept = {str(name): Path(source).name for name, source in ours.get("kept", {}).items()}
    return SavedRun(path, rows, ours.get("gate") == "failed", kept)


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn what goes wrong in taking a run's JSON apart into a message about its file."""
    try:
        yield
    except UsageError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise UsageError(f"{path} is damaged: {cause}; save that run again") from None


def parse_row(
    entry: Mapping[str, Any], environments: Mapping[str, Any], processor: str | None
) -> SavedRow:
    """From pytest-benchmark's JSON for a row. `processor` is for rows that are not ours."""
    name, stats = entry.get("fullname") or entry["name"], entry["stats"]
    if not isinstance(name, str):
        raise ValueError(f"a row is named {name!r}")
    seconds = _positive(stats["median"], name, "median")
    # Interpolated quartiles of equal samples can differ by a rounding error either way.
    given = {key: stats[key] for key in STATS if stats.get(key)}
    figures = {k: _positive(abs(v) if type(v) is float else v, name, k) for k, v in given.items()}
    # The usual notch of a box plot.
    margin = 1.57 * figures.get("iqr", 0) / math.sqrt(figures.get("rounds", 1)) / seconds
    rounds, mean = figures.get("rounds", 0), None
    if rounds > 2 and {"mean", "max"} <= figures.keys():
        mean = (figures["mean"] * rounds - figures["max"]) / (rounds - 1)
        mean = max(mean, figures.get("min", seconds))
    extra_info = entry.get("extra_info") or {}
    record = extra_info.get("kernbench")
    if record is None:
        timer = str((entry.get("options") or {}).get("timer", "perf_counter"))
        method = {
            "hardware": extra_info.get(PROCESSOR_KEY, processor),
            "timer": f"pytest-benchmark's {timer}",
        }
        return SavedRow(name, name, {"wall": Reading(seconds, margin, method, mean)})
    environment = environments[record["environment"]]
    method = {
        "hardware": environment["hardware"],
        **{key: record[key] for key in ("timer", "cache", "threads", "shapes", "dtypes")},
        "streams": record.get("streams", "default"),
        "transfers": record.get("transfers", 0),
    }
    readings = {}
    for clock, key in (("device", "device_time"), ("wall", "wall")):
        if clock == record["clock"]:
            readings[clock] = Reading(seconds, margin, method, mean)
        elif record[key] is not None:
            readings[clock] = Reading(_positive(record[key], name, key), 0.0, method)
    if record["device"] != "cpu":
        readings["wall"] = replace(readings["wall"], method=method | {"host": environment["host"]})
    error, threshold, budget = (
        record[key] if record[key] in (None, 0) else _positive(record[key], name, key)
        for key in ("error", "threshold", "budget")
    )
    probe = [_positive(end, name, "probe") for end in record["conditions"].get("probe", ())]
    machine = float(record["launches"] or 1), probe or None
    what = record["test"], readings, record["clock"], record["device"]
    return SavedRow(name, *what, error, threshold, budget, record["sizes"], *machine)


def processor_of(machine_info: Mapping[str, Any]) -> str | None:
    """The model alone: the host's name and the frequency it reads at the moment say nothing."""
    cpu = machine_info.get("cpu") or {}
    model = (cpu.get("brand_raw") or cpu.get("brand")) if isinstance(cpu, dict) else None
    return " ".join(str(part) for part in (model, machine_info.get("machine")) if part) or None


def _parse(path: Path, with_samples: bool) -> dict[str, Any]:
    text = files.read_text(path, "saved run")
    if not text.strip():
        raise UsageError(f"{path} is empty; save that run again")
    try:
        content = _decode(text, with_samples)
    except json.JSONDecodeError as error:
        if text.lstrip()[0] != "{":
            raise UsageError(f"{path} is not JSON; {_HOW_TO_SAVE}") from None
        cut = "}" not in text[error.pos :] and error.msg != "Extra data"
        cause = "is cut short" if cut else "is not valid JSON"
        raise UsageError(
            f"{path} {cause} (line {error.lineno}: {error.msg}); save that run again"
        ) from None
    except (RecursionError, ValueError):
        content = None
    if isinstance(content, dict) and "context" in content and "machine_info" not in content:
        raise UsageError(
            f"{path} is Google Benchmark's output, not pytest-benchmark's; "
            "compare such files with its compare.py"
        )
    if not isinstance(content, dict) or not isinstance(content.get("benchmarks"), list):
        raise UsageError(f"{path} is not a saved run: it has no list of benchmarks; {_HOW_TO_SAVE}")
    return content


def _decode(text: str, with_samples: bool) -> Any:
    if not with_samples:
        # Cutting them out is faster than reading them. An error is placed in the whole text below.
        with suppress(json.JSONDecodeError):
            return json.loads(_SAMPLES.sub(r'"\1": []', text))
    return json.loads(text, object_hook=_thinning_samples)


def _thinning_samples(mapping: dict[str, Any]) -> dict[str, Any]:
    if "median" in mapping and isinstance(data := mapping.get("data"), list):
        mapping["data"] = data[:: 1 + len(data) // (2 * KEPT_SAMPLES)]
    return mapping


def _require_known_format(ours: Mapping[str, Any], path: Path) -> None:
    if ours.get("format", FORMAT) > FORMAT:
        raise UsageError(f"{path} has format {ours['format']}, from a later kernbench; upgrade")


def _positive(value: Any, row: str, what: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise ValueError(f"the {what} of {row!r} is {value!r}")
    return float(value)
