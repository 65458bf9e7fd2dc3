"""A saved row as a report shows it, whether kernbench timed it or pytest-benchmark did."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kernbench.report import speedup
from kernbench.results import record as records
from kernbench.results.saved_run import SavedRow
from kernbench.results.strict_json import plain

PLAIN_ENVIRONMENT = "machine"
Json = Mapping[str, Any]


@dataclass
class Entry:
    """Times are seconds per call. What a plain row does not know is None or empty."""

    name: str
    test: str
    kernel: str
    case: str
    implementation: str
    contender: str
    """The implementation alone, without the call's name or the cache mode."""
    params: dict[str, Any]
    time: float
    wall: float
    spread: float
    samples: dict[str, list[float]]
    timer: str
    rivals: str
    """Equal for rows that did the same work and were timed the same way."""
    device: str = "cpu"
    clock: str = "wall"
    environment: str = PLAIN_ENVIRONMENT
    is_target: bool = False
    device_time: float | None = None
    p99: float | None = None
    peak_memory: float | None = None
    speedup: float | None = None
    error: float | None = None
    bytes: float | None = None
    flops: float | None = None
    shapes: list[list[int]] = field(default_factory=list)
    dtypes: list[str] = field(default_factory=list)
    roofline: dict[str, Any] = field(default_factory=dict)
    launches: float | None = None
    breakdown: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    failed_gate: bool = False
    run: int = 0
    history: list[tuple[int, float]] = field(default_factory=list)
    """Its time in each run that timed it the same way."""


def of_run(rows: Sequence[Json], saved: Mapping[str, SavedRow]) -> Iterator[Entry]:
    """`rows` are pytest-benchmark's JSON, and `saved` the same rows once checked."""
    peers: dict[tuple[str, str], list[Json]] = {}
    for row in rows:
        if record := _record(row):
            peers.setdefault(_case(record), []).append(record)
    for row, checked in zip(rows, saved.values(), strict=True):
        record = _record(row)
        entry = (
            _ours(row, checked, record, peers[_case(record)]) if record else _plain(row, checked)
        )
        entry.failed_gate = (row.get("extra_info") or {}).get("kernbench_verdict") == "slower"
        yield entry


def _record(row: Json) -> Json | None:
    record: Json | None = (row.get("extra_info") or {}).get("kernbench")
    return record


def _case(record: Json) -> tuple[str, str]:
    return record["test"].partition("::")[0], record["case"]


def _ours(row: Json, saved: SavedRow, record: Json, peers: Sequence[Json]) -> Entry:
    # A parameter that merely names the device or the implementation is no axis of the work.
    named = (record["device"], record["implementation"], record["name"] or record["device"])
    params = {k: v for k, v in plain(row.get("params") or {}).items() if v not in named}
    reading = saved.readings[saved.clock]
    in_race = saved.name.endswith(f"[{record['implementation']}]") and saved.name != saved.test
    over_numpy = _figure(speedup.over_numpy(record, peers))
    # Calls that differ in name do other work, unless one of them is called "numpy".
    raced_by_name = not in_race and record["name"] is not None and over_numpy is not None
    call = None if raced_by_name else record["name"]
    work = [_case(record)[0], record["kernel"], record["device"], params, call]
    method = reading.method | {"timer": saved.clock}
    on_device = saved.readings.get("device")
    return Entry(
        name=saved.name,
        test=saved.test,
        kernel=str(record["kernel"]),
        case=str(record["case"]),
        implementation=speedup.label(record),
        contender=str(record["name"] if raced_by_name else record["implementation"]),
        params=params,
        time=reading.seconds,
        wall=saved.readings["wall"].seconds,
        spread=_figure(record["spread"]) or 0.0,
        samples={clock: _samples(taken) for clock, taken in record["samples"].items()},
        timer=str(record["timer"]),
        rivals=json.dumps([*work, method], sort_keys=True),
        device=str(record["device"]),
        clock=saved.clock,
        environment=str(record["environment"]),
        is_target=record["target"] is not None,
        device_time=on_device.seconds if on_device else None,
        speedup=over_numpy,
        error=saved.error,
        p99=_figure(record["p99"]),
        peak_memory=_figure(record.get("peak_memory")),
        bytes=_figure(record["bytes"]),
        flops=_figure(record["flops"]),
        launches=_figure(record["launches"]),
        shapes=[list(map(int, shape)) for shape in record["shapes"]],
        dtypes=list(map(str, record["dtypes"])),
        breakdown=[
            {"name": str(part["name"]), "count": part["count"], "time": _figure(part["time"])}
            for part in record["breakdown"]
        ],
        warnings=list(map(str, record["warnings"])),
        roofline=dict(record["roofline"]),
    )


def _plain(row: Json, saved: SavedRow) -> Entry:
    """Only a group says that plain benchmarks do the same work."""
    title = saved.name.partition("::")[2] or saved.name
    function, _, bracketed = title.removesuffix("]").partition("[")
    function = re.sub(r"(^|::)test_", lambda match: match[1] and ".", function)
    params = plain(row.get("params")) or {}
    if bracketed and not params:  # Early versions saved only the id.
        params = {"param": int(bracketed) if re.fullmatch(r"[0-9]{1,15}", bracketed) else bracketed}
    label, group, reading = function, row.get("group"), saved.readings["wall"]
    if group:
        sizes = {key: value for key, value in params.items() if _is_size(value)}
        label = " ".join([function, *(str(v) for key, v in params.items() if key not in sizes)])
        params = sizes
    kernel = str(group or function)
    axes = "-".join(f"{key}={value}" for key, value in params.items())
    return Entry(
        name=saved.name,
        test=saved.test,
        kernel=kernel,
        case=f"{kernel}[{axes}]" if axes else kernel,
        implementation=label,
        contender=label,
        params=params,
        time=reading.seconds,
        wall=reading.seconds,
        spread=abs(row["stats"].get("iqr") or 0) / 2 / reading.seconds,
        samples={"wall": _samples(row["stats"].get("data") or [])},
        timer=reading.method["timer"],
        rivals=json.dumps([group or saved.name, params, reading.method], sort_keys=True),
    )


def _figure(value: Any) -> float | None:
    if value is not None and not 0 <= value < math.inf:
        raise ValueError(f"a row has the figure {value!r}")
    return None if value is None else float(value)


def _is_size(value: Any) -> bool:
    return all(map(_is_size, value)) if isinstance(value, list) else type(value) in (int, float)


def _samples(saved: Sequence[Any]) -> list[float]:
    """Files that people have shortened hold words among their samples."""
    return records.thinned([s for s in saved if type(s) in (int, float) and 0 <= s < math.inf])
