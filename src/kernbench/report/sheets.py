"""A survey as Markdown and as CSV."""

from __future__ import annotations

import json
from collections.abc import Iterator

from kernbench import units
from kernbench.report import text, verdict_views
from kernbench.report.entries import Entry
from kernbench.report.survey import Survey
from kernbench.report.text import for_markdown, markdown_table
from kernbench.results.verdicts import NEW, SAME

_CSV_FIELDS = (
    *("name", "kernel", "case", "device", "implementation", "timer", "clock", "time", "spread"),
    *("wall", "device_time", "p99", "speedup", "bytes", "flops", "error", "launches"),
    "peak_memory",
)


def markdown(survey: Survey) -> str:
    return "\n".join(_markdown_lines(survey)) + "\n"


def csv(survey: Survey) -> str:
    """Times are seconds; `spread` and `change` are fractions."""
    worst = survey.conclusion.worst

    def cells(entry: Entry) -> list[object]:
        verdict, run = worst.get(entry.name), survey.runs[entry.run]
        judged = [verdict.verdict, verdict.change, verdict.clock] if verdict else [None] * 3
        hardware = run.environments[entry.environment].get("hardware")
        params = json.dumps(entry.params, ensure_ascii=False)
        rest = [params, hardware, run.label, "; ".join(entry.warnings)]
        return [*(getattr(entry, name) for name in _CSV_FIELDS), *judged, *rest]

    header = [*_CSV_FIELDS, "verdict", "change", "verdict_clock"]
    header += ["params", "hardware", "run", "warnings"]
    return text.csv_table(header, map(cells, survey.entries))


def _markdown_lines(survey: Survey) -> Iterator[str]:
    yield from ("# kernbench report", "", "## Regressions", "")
    sentences = survey.headline, *survey.failures, *survey.notes
    yield from (f"{for_markdown(sentence)}\n" for sentence in sentences)
    changed = [v for v in survey.conclusion.telling if v.verdict not in (SAME, NEW) or v.note]
    yield from verdict_views.markdown_table(changed)
    if survey.standings:
        yield from ("", "## Fastest implementations", "")
        header = ("kernel", "device", "fastest", "next", "wins:", "lead:", "vs numpy:")
        yield from markdown_table(
            header,
            (
                [
                    *map(for_markdown, (s.kernel, s.device, s.winner, s.runner_up)),
                    *(f"{s.wins} of {s.cases}", _ratio(s.lead), _ratio(s.speedup)),
                ]
                for s in survey.standings
            ),
        )
    yield from ("", "## Rows", "")
    columns = ("case", "device", "implementation", "clock", "time:", "+-:", "vs numpy:", "GB/s:")
    yield from markdown_table((*columns, "error:", "note"), map(_row_cells, survey.entries))
    yield from ("", "## Environment", "")
    for facts in survey.environments:
        yield "- " + for_markdown("; ".join(f"{key}: {value}" for key, value in facts.items()))
    for run in survey.runs:
        yield "- " + for_markdown(
            ", ".join(filter(None, (f"run {run.label}", run.date, run.commit)))
        )


def _row_cells(entry: Entry) -> list[str]:
    return [
        *map(for_markdown, (entry.case, entry.device, entry.implementation, entry.clock)),
        units.format_seconds(entry.time),
        f"{entry.spread:.1%}",
        _ratio(entry.speedup),
        units.three_digits(entry.bytes / entry.time / 1e9) if entry.bytes else "",
        "unchecked" if entry.error is None else f"{entry.error:.1g}",
        for_markdown("; ".join(entry.warnings)),
    ]


def _ratio(value: float | None) -> str:
    return "" if value is None else f"{units.three_digits(value)}x"
