"""One word for each thing."""

import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parent.parent
SOURCES = {path: path.read_text(encoding="utf-8") for path in ROOT.glob("src/**/*.py")}


def test_a_class_name_is_used_once():
    names = Counter(
        n for text in SOURCES.values() for n in re.findall(r"^class _?(\w+)", text, re.M)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_retired_words_stay_out():
    pages = {path: path.read_text(encoding="utf-8") for path in ROOT.glob("docs/*.md")}
    retired = re.compile(r"\b(contest|contender|rival|duel|survey|standing|racer\b)", re.I)
    assert [path.name for path, text in (SOURCES | pages).items() if retired.search(text)] == []
