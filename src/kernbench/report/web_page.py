"""A survey as one HTML file that needs nothing else. page/ holds its parts."""

from __future__ import annotations

import base64
import gzip
import html
import json
from importlib.resources import files
from string import Template
from typing import Any

from kernbench.report.entries import Entry
from kernbench.report.survey import Survey
from kernbench.results.strict_json import plain

_SCRIPTS = ("format.js", "table.js", "plot.js", "sweep.js", "case.js", "main.js")


def render(survey: Survey) -> str:
    from plotly.offline import get_plotlyjs

    return Template(_part("page.html")).substitute(
        title=html.escape(survey.runs[-1].label),
        headline=html.escape(survey.headline),
        style=_part("page.css"),
        data=_packed(_data(survey)),
        script="\n".join(map(_part, _SCRIPTS)),
        plotly=get_plotlyjs(),
    )


def _data(survey: Survey) -> dict[str, Any]:
    return {
        "runs": [{"label": r.label, "date": r.date, "commit": r.commit} for r in survey.runs],
        "rows": list(map(_row, survey.entries)),
        "verdicts": [vars(verdict) for verdict in survey.conclusion.telling],
        "standings": [vars(standing) for standing in survey.standings],
        "environments": survey.environments,
        "failures": survey.failures,
        "notes": survey.notes,
    }


def _row(entry: Entry) -> dict[str, Any]:
    unused = ("rivals", "contender", "test", "timer")
    return {key: value for key, value in vars(entry).items() if key not in unused}


def _packed(data: dict[str, Any]) -> str:
    """Compressed for size. As base64, no name in it can be taken for markup either."""
    try:
        text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    except ValueError:
        text = json.dumps(plain(data))
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=3, mtime=0)).decode()


def _part(name: str) -> str:
    return (files(__package__) / "page" / name).read_text(encoding="utf-8")
