"""The table at the end of a run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from kernbench import units
from kernbench.report import speedup
from kernbench.report.speedup import Record
from kernbench.report.text import WIDTH, Line, printable, wrapped
from kernbench.results import record as records

_LABEL = "implementation"
_SAME_METHOD = ("timer", "clock", "cache", "threads", "streams", "transfers")
_LEGEND = {
    "time": "time: median per call. +-: half the interquartile range.",
    "wall": "On a GPU, time is the device's busy time, and wall is a call plus the wait for it.",
    "launch": "launch: kernels, copies and memsets per call.",
    "vs numpy": "vs numpy: speed-up, by wall time across devices.",
    "ceiling": "ceiling: share of the measured memory (m) or compute (c) peak; "
    "cache: the data fits in it.",
    "error": "error: the largest, over the largest expected value.",
    "vs saved": "vs saved: change in time; n/a where it was timed another way.",
}


def table(
    rows: Sequence[tuple[str, Record]],
    saved: Mapping[str, Mapping[str, Any]],
    unit: str | None = None,
    verbose: bool = False,
) -> Iterator[Line]:
    """`rows` pairs full names with records; `saved` has an earlier run's rows by full name."""
    groups: dict[tuple[str, str], list[tuple[str, Record]]] = {}
    for name, record in rows:
        groups.setdefault((name.partition("::")[0], record["case"]), []).append((name, record))
    cells = {}
    for members in groups.values():
        peers = [record for _, record in members]
        for name, record in members:
            cells[name] = _cells(record, peers, unit)
            cells[name]["vs saved"] = _change(record, saved.get(name)) if saved else ""
    widths = _widths(list(cells.values()))
    yield _title(rows), ("bold",)
    yield from ((line, ("bold",)) for line in _lay_out({c: c for c in widths}, widths))
    for (_, case), members in groups.items():
        yield from ((line, ("cyan",)) for line in wrapped(case, ""))
        peers = [record for _, record in members]
        for name, record in members:
            yield from ((line, ()) for line in _lay_out(cells[name], widths))
            for remark in _remarks(record, peers, verbose):
                yield from ((line, ()) for line in wrapped(remark, "       "))
        for warning in _warnings(peers):
            yield from ((line, ("yellow",)) for line in wrapped(warning, "  ! "))
    yield "-" * WIDTH, ("bold",)
    legend = [text for column, text in _LEGEND.items() if column in widths]
    if any(record["host_bound"] for _, record in rows):
        legend.append("*: host-bound, the GPU idles for most of a call.")
    yield from ((line, ()) for line in wrapped(" ".join(legend), ""))


def _title(rows: Sequence[tuple[str, Record]]) -> str:
    timers = ", ".join(dict.fromkeys(record["timer"] for _, record in rows))
    threads = "/".join(dict.fromkeys(str(record["threads"]) for _, record in rows))
    return f" kernbench: {len(rows)} rows; timer: {timers}; threads: {threads} ".center(WIDTH, "-")


def _cells(record: Record, peers: Sequence[Record], unit: str | None) -> dict[str, str]:
    seconds, ratio = record["time"], speedup.over_numpy(record, peers)
    by_wall = record["device"] != "cpu" and record["clock"] == "wall"
    on_device = record["device_time"] is not None
    return {
        "": printable(record["device"]),
        _LABEL: printable(speedup.label(record)) + (" (wall)" if by_wall else ""),
        "time": units.format_seconds(seconds, unit),
        "+-": f"{record['spread']:.1%}" if record["spread"] < 0.0995 else f"{record['spread']:.0%}",
        "wall": units.format_seconds(record["wall"], unit) if on_device else "",
        "launch": f"{record['launches'] or '':}".removesuffix(".0") + "*" * record["host_bound"],
        "vs numpy": "" if ratio is None else f"{_figure(ratio)}x",
        "GB/s": _figure(record["bytes"] / seconds / 1e9) if record["bytes"] else "",
        "GFLOP/s": _figure(record["flops"] / seconds / 1e9) if record["flops"] else "",
        "ceiling": _ceiling(record["roofline"]),
        "error": "unchecked" if record["error"] is None else _error(record["error"]),
    }


def _figure(value: float) -> str:
    return f"{value:.2f}" if value < 1 else units.three_digits(value)


def _error(error: float) -> str:
    return f"{error:.0e}" if error else "0"


def _ceiling(roofline: Mapping[str, Any]) -> str:
    fraction = roofline["fraction"]
    # A few percent of the compute peak says less about a small kernel than where its data is.
    if roofline["in_cache"] and (fraction is None or fraction < 0.1):
        return "cache"
    return "" if fraction is None else f"{fraction:.0%} {roofline['bound'][0]}"


def _change(record: Record, saved: Mapping[str, Any] | None) -> str:
    if saved is None:
        return "new"
    method = (saved.get("extra_info") or {}).get("kernbench", record)
    before = saved["stats"].get("median")
    if (
        any(
            method.get(key, getattr(records.Record, key, None)) != record[key]
            for key in _SAME_METHOD
        )
        or not (before or 0) > 0
    ):
        return "n/a"
    return f"{record['time'] / before - 1:+.1%}"


def _remarks(record: Record, peers: Sequence[Record], verbose: bool) -> Iterator[str]:
    if better := speedup.faster_than_target(record, peers):
        yield f"target is not the fastest: {better[0]} is {better[1]:.2f}x as fast"
    if record["items"]:
        yield _service(record)
    if record["transfers"]:
        overlap = record["overlap"] and units.format_seconds(record["overlap"])
        yield "from host to host" + (f"; copies overlap kernels for {overlap}" if overlap else "")
    if record["peak_memory"] and (verbose or record["items"]):
        yield f"peak device memory: {units.format_bytes(record['peak_memory'])}"
    if record["profile"]:
        yield f"profile: {record['profile']}"
    if record["clock"] == "wall" and record["device_time"] is not None:
        yield f"the device is busy for {units.format_seconds(record['device_time'])} of that"
    elif record["host_bound"] and (record["launches"] or 0) > 1:
        yield f"host-bound: the launches span {units.format_seconds(record['span'])}"
    if record["restored"] == "singly" or (verbose and record["restored"]):
        yield f"in place: timed on restored inputs, {record['restored']}"
    if verbose:
        first = units.format_seconds(record["first_call"])
        checked = record["checked_calls"]
        yield f"first call {first}; {checked} checked calls; {record['timer']} timer"
        for part in record["breakdown"]:
            took = units.format_seconds(part["time"])
            yield f"{took:>8} {part['count']:>4g}x {part['name'][:76]}"


def _service(record: Record) -> str:
    """By the wall clock, as a caller meets it."""
    (count, noun), tail = record["items"], record["p99"]
    latency = f"median {units.format_seconds(record['wall'])}"
    latency += f", p99 {units.format_seconds(tail)}" if tail else ""
    of = "all requests" if record["transfers"] > 1 else "latency"
    return f"{units.three_digits(count / record['wall'])} {noun}/s; {of}: {latency}"


def _warnings(peers: Sequence[Record]) -> Iterator[str]:
    """Each warning once for the case, with the rows that it is about."""
    about: dict[tuple[str, str], list[str]] = {}
    for record in peers:
        for warning in record["warnings"]:
            about.setdefault((record["device"], warning), []).append(
                printable(speedup.label(record))
            )
    for (device, warning), labels in about.items():
        everyone = len(labels) == sum(record["device"] == device for record in peers)
        yield f"{device}{'' if everyone else ' ' + ', '.join(labels)}: {warning}"


def _widths(cells: Sequence[Mapping[str, str]]) -> dict[str, int]:
    widths = {
        column: max(len(column), *(len(row[column]) for row in cells))
        for column in cells[0]
        if any(row[column] for row in cells)
    }
    # The gap before each column is 2 where there is room.
    others = sum(width + 1 for column, width in widths.items() if column != _LABEL)
    widths[_LABEL] = max(0, min(widths[_LABEL], WIDTH - others - 1))
    if others + widths[_LABEL] + 1 + len(widths) <= WIDTH:
        return {column: width + 1 for column, width in widths.items()}
    return widths


def _lay_out(cells: Mapping[str, str], widths: Mapping[str, int]) -> Iterator[str]:
    device, label = cells[""].ljust(widths[""]), cells[_LABEL]
    figures = "".join(f" {cells[c]:>{w}}" for c, w in widths.items() if c not in ("", _LABEL))
    if len(label) > widths[_LABEL]:
        yield from wrapped(label, f" {device} ")
        device, label = " " * len(device), ""
    yield f" {device} {label:<{widths[_LABEL]}}{figures}".rstrip()
