"""What was written for release 0.1.0, or saved by it, keeps working.

samples.tar.gz holds that release's examples, benchmarks and manual, from `git archive`.
files/ holds runs that it saved, and the suite that made them. Neither is ever edited.
"""

import csv
import json
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import public_interface
import pytest

from kernbench import cli

HERE = Path(__file__).parent
RELEASE = "5a7860d"
RUNS = ["cpu-passed.json", "cpu-failed.json", "h200.json"]
OPTIONS = (
    "device seed warmup repeat threads cache timer suite level max_size filter model_dir "
    "report threshold allow verdicts gate profile"
)
COMMANDS = {
    "compare": "--storage --threshold --allow --output",
    "ab": "--build --import-path --threshold --allow --output",
    "report": "--output --storage --threshold",
    "doctor": "--threads --refresh",
}


@pytest.fixture
def samples(pytester):
    subprocess.run(["tar", "xzf", HERE / "samples.tar.gz"], cwd=pytester.path, check=True)
    return pytester.path


@pytest.mark.filterwarnings("ignore:Benchmark fixture was not used")
def test_public_names_and_parameters_stay(kernbench, kerncheck):
    now = public_interface.describe({"kernbench": type(kernbench), "kerncheck": type(kerncheck)})
    released = json.loads((HERE / "interface.json").read_text())
    assert released.keys() <= now.keys()
    # It takes an object that was never public. Programs get a factory from the fixture.
    del released["Tensors.__init__"]
    for name, parameters in released.items():
        if parameters is not None:
            positional = [p for p in parameters if "POSITIONAL" in p]
            assert now[name][: len(positional)] == positional, name
            assert set(parameters) <= set(now[name]), name
            added = set(now[name]) - set(parameters)
            assert all(len(p.split()) > 2 or "VAR_" in p for p in added), name


def test_options_and_commands_stay(pytestconfig, capsys):
    assert all(hasattr(pytestconfig.option, f"kernbench_{name}") for name in OPTIONS.split())
    for command, flags in COMMANDS.items():
        with pytest.raises(SystemExit):
            cli.main([command, "--help"])
        assert set(flags.split()) <= set(re.findall(r"--[a-z-]+", capsys.readouterr().out))


@pytest.mark.parametrize("name", RUNS)
def test_a_saved_run_opens_whole(name, tmp_path, capsys):
    path, sheet, copy = HERE / "files" / name, tmp_path / "rows.csv", tmp_path / "copy.json"
    saved = json.loads(path.read_text())
    assert cli.main(["report", str(path), "-o", str(sheet)]) == 0
    printed = capsys.readouterr().out
    assert all(test in printed for test in saved["kernbench"].get("failures", ()))
    rows = {row["name"]: row for row in csv.DictReader(sheet.read_text().splitlines())}
    assert list(rows) == [row["fullname"] for row in saved["benchmarks"]]
    for row in saved["benchmarks"]:
        shown, record = rows[row["fullname"]], row["extra_info"].get("kernbench", {})
        assert float(shown["time"]) == row["stats"]["median"]
        for field in ("wall", "device_time", "error", "bytes", "flops", "launches", "peak_memory"):
            if record.get(field) is not None:
                assert float(shown[field]) == pytest.approx(record[field])
    shutil.copy(path, copy)
    assert cli.main(["compare", str(path), str(copy)]) == 0
    assert f"Passed: {len(rows)} same." in capsys.readouterr().out


def test_a_saved_run_is_still_a_baseline(bench, pytester):
    shutil.copy(HERE / "files/suite.yaml", pytester.path)
    shutil.copy(HERE / "files/saved_suite.py", pytester.path / "test_released.py")
    baseline = HERE / "files/cpu-passed.json"
    gate = "--kernbench-gate", f"--benchmark-compare={baseline}", "--kernbench-allow=mismatch"
    result = bench(None, *gate, "--kernbench-verdicts=verdicts.json")
    verdicts = json.loads((pytester.path / "verdicts.json").read_text())["verdicts"]
    saved = json.loads(baseline.read_text())["benchmarks"]
    assert {v["name"] for v in verdicts if v["change"] is not None} == {
        r["fullname"] for r in saved
    }
    assert {what for v in verdicts for what in re.findall(r"(\w+) was", v["note"])} <= {"hardware"}
    for row in saved:
        fields = row["extra_info"].get("kernbench", {})
        assert fields.keys() <= (result.records[row["name"]] or {}).keys()


@pytest.mark.slow
def test_the_examples_and_benchmarks_run_unchanged(bench, samples, device):
    options = "examples", "benchmarks", "--kernbench-level=quick", "--import-mode=importlib"
    result = bench(None, *options, subprocess=True, device=device.name, timeout=900)
    assert result.ret == 0
    assert len(result.rows) > 60


@pytest.mark.slow
def test_the_samples_of_the_manual_run_unchanged(bench, pytester, samples):
    def blocks(page, language):
        return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)

    pages = [samples / "README.md", *samples.glob("docs/*.md")]
    modules = {f"test_{page.stem}": "\n".join(blocks(page, "python")) for page in pages}
    pytester.makefile(".yaml", suite=blocks(samples / "docs/reference.md", "yaml")[0])
    pytester.makeconftest(modules.pop("test_devices"))
    files = {name: code for name, code in modules.items() if code}
    pytester.makepyfile(**files)
    chosen = "(not simulator or README)" + ("" if find_spec("torch") else " and not test_relu")
    options = *(f"{name}.py" for name in files), "--kernbench-level=quick", "-k", chosen
    result = bench(None, *options, subprocess=True, device="cpu,simulator")
    assert result.ret == 0
    assert {"test_gelu[simulator][mine]", "test_sigmoid[cpu][mine]"} <= result.rows.keys()


@pytest.mark.slow
@pytest.mark.parametrize("released_side", ["base", "head"])
def test_ab_talks_to_the_release(pytester, released_side):
    """kernbench is then the project under test, so each side's worker is that side's own."""
    root = HERE.parent.parent
    archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=root, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout has no commit {RELEASE}")
    for side in map(pytester.mkdir, ("base", "head")):
        if side.name == released_side:
            subprocess.run(["tar", "x"], input=archive.stdout, cwd=side, check=True)
        else:
            shutil.copytree(root / "src/kernbench", side / "src/kernbench")
        (side / "test_it.py").write_text(
            "def test_total(kernbench, tensors):\n"
            "    arrays = [tensors.normal(1000) for _ in range(40)]\n"
            "    kernbench(sum, arrays, reference=sum, threshold='900%')\n"
        )
    command = "ab", "base", "head", "--", "--kernbench-device=cpu"
    result = pytester.run(sys.executable, "-m", "kernbench", *command)
    assert result.ret == 0
    result.stdout.fnmatch_lines(["Passed: 1 same."])
