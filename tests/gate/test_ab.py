"""`kernbench ab`, end to end, on scripted times."""

import json
import os
import platform
import select
import signal
import subprocess
import sys
from collections import Counter

import pytest
from repositories import git
from waiting import wait_until

from kernbench import cli

BENCHMARKS = """
import itertools, pytest, mylib
from scripted_times import taking

def double(x):
    return 2 * x

@pytest.mark.parametrize("name", mylib.SECONDS)
def test_it(kernbench, tensors, name):
    kernbench(taking(mylib.SECONDS[name]), tensors.normal(3), reference=double)
"""
CONFIG = "[pytest]\naddopts = -p scripted_times -p no:hypothesispytest --kernbench-device=cpu\n"


def write(folder, seconds, package="src/mylib", extra=""):
    (folder / package).mkdir(parents=True, exist_ok=True)
    (folder / package / "__init__.py").write_text(f"import itertools, os\nSECONDS = {seconds}\n")
    (folder / "test_it.py").write_text(BENCHMARKS + extra)
    (folder / "pytest.ini").write_text(CONFIG)
    return folder


def commit(folder):
    for words in (["init"], ["add", "."], ["commit", "-m", "base"]):
        git(folder, *words)


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def project(tmp_path):
    return tmp_path / "my project"


@pytest.fixture
def start(tmp_path, project):
    (tmp_path / "scratch").mkdir()

    def start(*words, installed=None):
        env = {**os.environ, "TMPDIR": str(tmp_path / "scratch"), "GITHUB_STEP_SUMMARY": ""}
        if installed:
            env["PYTHONPATH"] += f":{installed}"
        command = [sys.executable, "-m", "kernbench", "ab", "-o", tmp_path / "v.json", *words]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, cwd=project, env=env, text=True, **pipes)

    yield start
    assert not list((tmp_path / "scratch").glob("kernbench-ab-*"))


@pytest.fixture
def ab(start, tmp_path, project):
    def ab(*words, **how):
        before, written = snapshot(project), tmp_path / "v.json"
        written.unlink(missing_ok=True)
        process = start(*words, **how)
        printed, _ = process.communicate(timeout=200)
        assert snapshot(project) == before
        verdicts = json.loads(written.read_text())["verdicts"] if written.exists() else []
        return process.returncode, printed, {v["name"].partition("::")[2]: v for v in verdicts}

    return ab


@pytest.mark.slow
def test_a_revision_against_the_working_tree_with_an_editable_install(ab, project):
    commit(write(project, dict.fromkeys(["slower", "faster", "same", "rarely", "gone"], 1e-4)))
    rarely = "itertools.cycle([1e-4] * 9 + [3e-4]).__next__"
    write(project, f"dict(slower=1.05e-4, faster=9e-5, same=1.01e-4, new=1, rarely={rarely})")
    status, printed, verdicts = ab("HEAD", installed=project / "src")
    assert status == 1
    assert {name[8:-5]: v["verdict"] for name, v in verdicts.items()} == {
        **{name: name for name in ("slower", "faster", "same", "new", "gone")},
        "rarely": "slower",
    }
    assert verdicts["test_it[slower-cpu]"]["change"] == pytest.approx(0.05)
    assert "some calls are slow" in printed


@pytest.mark.slow
def test_two_folders_with_a_build_and_calls_in_another_order(ab, project):
    calls = """
def test_two(kernbench, tensors):
    for name in {}:
        kernbench(taking(1e-4), tensors.normal(3), reference=double, name=name)
"""
    write(project / "a", "__import__('built').SECONDS", extra=calls.format("'xy'"))
    write(project / "b", "__import__('built').SECONDS", extra=calls.format("'yx'"))
    status, _, verdicts = ab("a", "b", "--build", "echo \"SECONDS = {'k': 1e-4}\" > built.py")
    assert (status, [v["verdict"] for v in verdicts.values()]) == (0, ["same"] * 3)
    status, printed, _ = ab("a", "b", "--build", "echo no compiler; exit 3")
    assert status == 2
    assert (
        "base: the build command failed with status 3; its output ended:\n  no compiler" in printed
    )


@pytest.mark.slow
def test_a_side_that_would_import_an_installed_copy_is_refused(ab, project, tmp_path):
    commit(write(project, {"k": 1e-4}, "odd/mylib"))
    installed = write(tmp_path / "site-packages", {"k": 1e-4}, "mylib")
    status, printed, _ = ab("HEAD", installed=installed)
    assert status == 2
    assert f"base loaded mylib from {installed}" in printed
    assert ab("HEAD", "--import-path", "odd", installed=installed)[0] == 0


@pytest.mark.slow
def test_a_side_that_reaches_into_the_users_tree_is_refused(ab, project):
    commit(write(project, {"k": 1e-4}, "a/b/c/mylib"))
    (project / "conftest.py").write_text(f"import sys; sys.path.append({str(project / 'a/b/c')!r})")
    commit(project)
    status, printed, _ = ab("HEAD")
    assert (status, "which is not its own copy" in printed) == (2, True)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (
            "def test_crash(kernbench): __import__('os').abort()",
            "on the head: crashed: killed by SIGABRT",
        ),
        ("def broken(:", "SyntaxError"),
        (
            "def test_wrong(kernbench): kernbench(abs, 9, reference=double)",
            "test_wrong[cpu] fails on the head",
        ),
        ("def test_false(kernbench): assert 1 > 2", "assert 1 > 2"),
    ],
    ids=["crash", "syntax", "wrong", "assert"],
)
@pytest.mark.slow
def test_a_head_that_fails_cannot_be_judged(ab, project, extra, message):
    commit(write(project, {"k": 1e-4}))
    write(project, {"k": 1e-4}, extra=extra)
    status, printed, _ = ab("HEAD")
    assert (status, message in printed) == (2, True)


@pytest.mark.slow
def test_bad_arguments(ab, project):
    write(project, {"k": 1e-4})
    assert "is not a folder" in ab(".", "absent")[1]
    assert "would always agree" in ab(".", ".")[1]
    commit(project)
    assert "git knows no revision 'mian'" in ab("mian")[1]
    status, printed, _ = ab("HEAD", "--", "-k", "nothing")
    assert (status, "nothing was compared" in printed) == (2, True)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_nothing_behind(start, project, tmp_path, stop):
    hang = f"""
def test_hang(kernbench):
    import os, time
    open({str(tmp_path)!r} + f"/{{os.getpid()}}.pid", "w").close()
    time.sleep(100)
"""
    commit(write(project, {}, extra=hang))
    before, process = snapshot(project), start("HEAD")
    wait_until(lambda: len(list(tmp_path.glob("*.pid"))) >= 2)
    process.send_signal(stop)
    process.communicate(timeout=60)
    assert (process.returncode, snapshot(project)) == (130, before)
    for path in tmp_path.glob("*.pid"):
        with pytest.raises(ProcessLookupError):
            os.kill(int(path.stem), 0)


@pytest.mark.slow
def test_real_kernels_on_each_device(ab, project, device):
    body = """
import numpy as np
def test_it(kernbench, tensors):
    def kernel(x):
        for _ in range({}):
            np.negative(x, x)
    x = tensors.normal(100_000)
    kernbench(kernel, x, reference=np.negative, outputs=[x])
"""
    for side, passes in (("a", 1), ("b", 41)):
        (project / side).mkdir(parents=True)
        (project / side / "test_it.py").write_text(body.format(passes))
    status, _, _ = ab("a", "b", "--", f"--kernbench-device={device}")
    verdicts = json.loads((project.parent / "v.json").read_text())["verdicts"]
    assert status == 1
    assert {v["clock"] for v in verdicts} == {"wall", "wall" if device.kind == "cpu" else "device"}


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="relies on glibc's malloc")
@pytest.mark.slow
def test_a_kernels_temporaries_move_with_its_arguments(ab, project, tmp_path):
    body = f"""
import collections, json
def test_it(kernbench, tensors):
    used = collections.defaultdict(set)
    def kernel(x, y):
        for _ in range(4):
            result = x + y
            used[x.ctypes.data].add(result.ctypes.data)
        return result
    kernbench(kernel, *map(tensors.normal, [200_000] * 2), reference=lambda x, y: x + y)
    with open({str(tmp_path / "used")!r}, "a") as log:
        print(json.dumps(list(map(list, used.values()))), file=log)
"""
    project.mkdir()
    (project / "test_it.py").write_text(body)
    commit(project)
    status, printed, _ = ab("HEAD", "--threshold=90%", "--", "--kernbench-device=cpu")
    assert status == 0, printed
    processes = list(map(json.loads, (tmp_path / "used").read_text().splitlines()))
    assert len(processes) >= 2
    # The first call of all is the check's, on copies that are no placement.
    for _, *placements in processes:
        assert len(placements) > 8
        # A placement's first call still uses the blocks of the one before.
        assert max(Counter(block for blocks in placements for block in blocks).values()) <= 2


@pytest.mark.skipif(sys.platform != "linux", reason="the sides are forked on Linux")
@pytest.mark.slow
def test_the_sides_share_addresses_but_not_folders_and_leave_no_children(ab, project, tmp_path):
    extra = f"""
import json, os, subprocess, sys
def test_where(kernbench):
    kernbench(taking(1e-4), 1, reference=double)
    asked = [sys.executable, "-P", "-c", "import mylib; print(mylib.__file__)"]
    child_imports = subprocess.check_output(asked, text=True).strip()
    subprocess.Popen(["sleep", "1000"], stdout=open({str(tmp_path / "pipe")!r}, "w"))
    with open({str(tmp_path / "seen")!r}, "a") as log:
        print(json.dumps([os.getcwd(), id(None), child_imports]), file=log)
"""
    commit(write(project, {"k": 1e-4}, extra=extra))
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        status, printed, _ = ab("HEAD")
        assert status == 0, printed
        # The pipe ends once no `sleep` holds it.
        assert select.select([pipe], [], [], 60)[0]
    base, head = sorted(map(json.loads, (tmp_path / "seen").read_text().splitlines()))
    assert base[1] == head[1]
    for (folder, _, child_imports), side in ((base, "base"), (head, "head")):
        assert folder.endswith(side)
        assert child_imports == f"{folder}/src/mylib/__init__.py"


@pytest.mark.slow
def test_a_project_deep_in_a_repository_is_found(ab, project, tmp_path):
    write(project, {"k": 1e-4}, "packages/fast/src/mylib")
    (project / "packages/fast/pyproject.toml").touch()
    commit(project)
    write(project, {"k": 3e-4}, "packages/fast/src/mylib")
    assert ab("HEAD", installed=write(tmp_path / "site-packages", {"k": 1e-4}, "mylib"))[0] == 1
    assert "is not a folder of the project" in ab("HEAD", "--import-path", "typo")[1]


@pytest.mark.slow
def test_plain_benchmarks(ab, project):
    body = """
import time
def test_plain(benchmark):
    assert benchmark(lambda seconds: time.sleep(seconds) or 7, {}) == 7
def test_pedantic(benchmark):
    benchmark.pedantic(int)
"""
    for side, seconds in (("a", 0), ("b", 0.002)):
        (project / side).mkdir(parents=True)
        (project / side / "test_it.py").write_text(body.format(seconds))
    status, printed, verdicts = ab("a", "b")
    assert (status, verdicts["test_plain"]["verdict"]) == (1, "slower")
    assert "test_pedantic times nothing" in printed


@pytest.mark.parametrize("revisions", [[""], ["HEAD", ""]])
def test_an_empty_revision_is_refused(ab, project, revisions):
    commit(write(project, {"k": 1e-4}))
    status, printed, _ = ab(*revisions)
    assert (status, "git knows no revision ''" in printed) == (2, True)


@pytest.mark.parametrize(
    ("greeting", "protocol"),
    [({"event": "collected", "protocol": 1, "tests": []}, "1"), ({"event": "hello"}, "unknown")],
)
def test_a_kernbench_with_another_protocol_is_refused(ab, project, greeting, protocol):
    """Where kernbench is the project under test, each worker is its checkout's own."""
    worker = f"import os, sys; os.write(int(sys.argv[1]), b'{json.dumps(greeting)}\\n')"
    for side in ("a", "b"):
        (project / side / "kernbench/ab").mkdir(parents=True)
        for name, text in {"__init__": "", "ab/__init__": "", "ab/worker": worker}.items():
            (project / side / f"kernbench/{name}.py").write_text(text)
    status, printed, _ = ab("a", "b")
    assert status == 2
    assert (
        f"the base holds a kernbench that this one cannot talk to: its protocol is {protocol}"
        in printed
    )
    assert "save a run of each for kernbench compare" in printed


@pytest.mark.slow
def test_skips_checks_and_new_rows_are_judged(ab, project):
    shared = """
def test_ignored_file(kernbench):
    pytest.importorskip("absent")

@pytest.mark.kernbench(devices=["cuda"])
def test_other_device(kernbench): ...

def test_stress(kernbench, tensors):
    kernbench(taking(1e-4), tensors.normal(3), reference=double, stress={})
"""
    new = """
@pytest.mark.parametrize("budget", ["1us", "1ms"])
def test_new(kernbench, tensors, budget):
    kernbench(taking(1e-4), tensors.normal(3), reference=double, budget=budget)

def test_right(kerncheck, tensors):
    kerncheck(double, tensors.normal(3), reference=double)

def test_wrong(kerncheck, tensors):
    kerncheck(abs, tensors.normal(9), reference=double)
"""
    write(project / "a", {"k": 1e-4}, extra=shared.format(None))
    write(project / "b", {"k": 1e-4}, extra=shared.format(False) + new)
    (project / "a" / "test_file.py").write_text("import pytest; pytest.importorskip('absent')")
    status, printed, verdicts = ab("a", "b")
    assert status == 1
    assert {name: verdict["reason"] for name, verdict in verdicts.items()} == {
        "": "skipped",
        "test_it[k-cpu]": "same",
        "test_ignored_file[cpu]": "skipped",
        "test_stress[cpu]": "checked-less",
        "test_new[1us-cpu]": "over-budget",
        "test_new[1ms-cpu]": "new",
    }
    assert verdicts[""]["note"].startswith("on the base, skipped: could not import 'absent'")
    assert verdicts["test_ignored_file[cpu]"]["note"].startswith("on the base and the head")
    assert "test_wrong[cpu] fails on the head: abs: 9 of 9 elements" in printed
    assert "test_right" not in printed


@pytest.mark.slow
def test_new_rows_alone_cannot_pass(ab, project):
    commit(write(project, {"old": 1e-4}))
    write(project, {"renamed": 1e-3})
    status, printed, _ = ab("HEAD", "--", "-k", "renamed")
    assert (status, "nothing was compared (--head-benchmarks" in printed) == (2, True)


def test_a_system_that_lists_no_libraries_and_pins_no_core(project, monkeypatch, capsys):
    monkeypatch.setattr("kernbench.ab.checkout.stale_binaries.LOADED_LIBRARIES", project / "none")
    monkeypatch.setattr("kernbench.ab.controller.can_pin", lambda: False)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    sides = [str(write(project / side, {"k": 1e-4})) for side in "ab"]
    assert cli.main(["ab", *sides]) == 0
    assert "cannot pin a process to a core" in capsys.readouterr().out
    (project / "b" / "kernel.c").touch()
    assert cli.main(["ab", *sides]) == 2
    assert "the head has compiled code, such as kernel.c" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.kernbench(devices=["cuda"])
def test_work_on_the_host_counts_against_a_budget(ab, project, device):
    pytest.importorskip("cupti")
    tests = """
import time, cupy, numpy, pytest

@pytest.mark.parametrize("copies", [False, True])
def test_it(kernbench, tensors, copies):
    def kernel(x):
        time.sleep(0.02)
        return cupy.asarray(-x.get()) if copies else -x
    kernbench(kernel, tensors.normal(100), reference=numpy.negative, budget="10ms")
"""
    for side, text in (
        ("a", "def test_nothing(kernbench): kernbench(int, reference=None)"),
        ("b", tests),
    ):
        (project / side).mkdir(parents=True)
        (project / side / "test_it.py").write_text(text)
    _, printed, verdicts = ab("a", "b", "--", "--kernbench-device=cuda")
    assert verdicts["test_it[True-cuda]"]["reason"] == "over-budget", printed
    assert verdicts["test_it[False-cuda]"]["reason"] == "new", printed
