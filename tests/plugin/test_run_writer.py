"""The one writer of a run keeps its file valid and whole."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernbench.results.saving import RunWriter

HEADING = {"machine_info": {"node": "]\n}"}, "benchmarks": [], "version": "5"}
OBJECTS = st.dictionaries(st.text(max_size=5), st.text() | st.lists(st.integers()), min_size=1)


@given(st.lists(st.tuples(st.lists(OBJECTS, max_size=2), OBJECTS), max_size=5))
def test_the_file_holds_every_row_and_the_latest_section(tmp_path_factory, steps):
    path = tmp_path_factory.mktemp("run") / "run.json"
    writer, rows = RunWriter(path), []
    for new, section in steps:
        writer.append(new, section, lambda: HEADING)
        rows += new
        assert path.exists() == bool(rows)
        if rows:
            assert json.loads(path.read_bytes()) == HEADING | {
                "benchmarks": rows,
                "kernbench": section,
            }
    writer.write(HEADING | {"benchmarks": rows})
    assert json.loads(path.read_bytes()) == HEADING | {"benchmarks": rows}


def test_it_needs_nothing_that_windows_lacks(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "pwrite", raising=False)
    writer = RunWriter(tmp_path, "name")
    for row in range(3):
        writer.append([row], {"format": 1}, lambda: HEADING)
    [path] = tmp_path.iterdir()
    assert json.loads(path.read_bytes())["benchmarks"] == [0, 1, 2]


@pytest.mark.skipif(os.name != "posix", reason="limits the size of a file with setrlimit")
def test_a_disk_that_fills_leaves_the_earlier_rows(tmp_path):
    script = """
import pathlib, resource
from kernbench.errors import UsageError
from kernbench.results.saving import RunWriter

writer = RunWriter(pathlib.Path("run.json"))
writer.append(["first"], {"format": 1}, dict)
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
for row in ("second", "x" * 2000, "after the gap"):
    writer.append([row], {"format": 1}, dict)
try:
    writer.write({"benchmarks": ["x" * 2000]})
except UsageError as error:
    print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.startswith("cannot save the run in run.json: File too large")
    assert json.loads((tmp_path / "run.json").read_bytes())["benchmarks"] == ["first", "second"]


def test_saves_at_one_moment_take_a_number_each(tmp_path):
    def save(index):
        return RunWriter(tmp_path, f"name{index % 3}").write({"benchmarks": [index]})

    with ThreadPoolExecutor(8) as pool:
        paths = list(pool.map(save, range(48)))
    assert [json.loads(path.read_bytes())["benchmarks"][0] for path in paths] == list(range(48))
    assert len({path.name[:4] for path in paths}) == len(list(tmp_path.iterdir())) == 48
