"""The processes of `kernbench eval`: spreading them, ending them, and their turns on a GPU."""

import signal
import subprocess
import sys
import threading

import psutil
import pytest
from evaluating import PROBLEM, RIGHT, evaluate, module, needs_torch, statuses, write
from waiting import wait_until

from kernbench.devices import sharing


@pytest.mark.slow
@needs_torch
@pytest.mark.parametrize(
    "spreading", [["-n", "2"], ["--tx", "popen//chdir=elsewhere", "--tx", "popen"]], ids=" ".join
)
def test_candidates_are_spread_over_workers(tmp_path, spreading):
    pytest.importorskip("xdist")
    # The launcher's parent is the process that each of xdist's workers forks its candidates from.
    telling = module("import psutil; raise ValueError(psutil.Process().parent().ppid())")
    files = {f"tries/{name}.py": telling for name in ("a", "b", "y", "z")}
    files |= {"tries/m.py": module(), "tries/n.py": module("os._exit(0)"), "problem.py": PROBLEM}
    files |= {"conftest.py": "1 / 0", "pytest.ini": "[pytest]\naddopts = --absent"}
    run = evaluate(write(tmp_path, files), "problem.py", "tries", *spreading)
    assert statuses(run) == dict.fromkeys("abyz", "raised") | {"m": "ok", "n": "crashed"}
    assert len({run.rows[name]["cause"].split()[1] for name in "abyz"}) == 2
    assert "6 verdict(s) kept" in evaluate(tmp_path, "problem.py", "tries").said


@pytest.mark.slow
@needs_torch
def test_a_broken_problem_ends_a_spread_run(tmp_path):
    pytest.importorskip("xdist")
    write(tmp_path, {"problem.py": f"1 / 0\n{PROBLEM}", "a.py": module(), "b.py": module()})
    run = evaluate(tmp_path, "problem.py", "a.py", "b.py", "-n2")
    assert (run.status, run.lines) == (2, [])
    assert "ZeroDivisionError" in run.said


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
@needs_torch
@pytest.mark.parametrize(
    ("ending", "options"),
    [(signal.SIGINT, []), (signal.SIGKILL, []), (signal.SIGINT, ["-n1"])],
    ids=["interrupted", "killed", "interrupted under xdist"],
)
def test_a_run_that_is_ended_leaves_no_process_and_is_resumed(tmp_path, ending, options):
    note = tmp_path / "pid"
    hanging = module(f"open({str(note)!r}, 'w').write(f'{{os.getpid()}}\\n'); time.sleep(600)")
    write(tmp_path, {"problem.py": PROBLEM, "a.py": module(), "b.py": hanging})
    arguments = ["problem.py", "a.py", "b.py"]
    command = [sys.executable, "-m", "kernbench", "eval", *arguments, "--device=cpu", *options]
    with subprocess.Popen(
        [*command, "-o", "out.jsonl"],
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until(lambda: note.exists() and note.read_text())
        process.send_signal(ending)
    assert process.returncode == (130 if ending == signal.SIGINT else -ending)
    wait_until(lambda: has_ended(int(note.read_text())))
    run = evaluate(write(tmp_path, {"b.py": module()}), *arguments)
    assert (run.status, len(run.lines)) == (0, 2)
    assert "1 verdict(s) kept" in run.said


@pytest.mark.slow
@needs_torch
def test_a_candidate_that_hangs_after_it_was_refused_stays_wrong(tmp_path):
    forward = "self.calls = getattr(self, 'calls', 0) + 1\ntime.sleep(600 * (self.calls > 1))\n"
    write(tmp_path, {"problem.py": PROBLEM, "a.py": module(f"{forward}{RIGHT} + 1")})
    row = evaluate(tmp_path, "problem.py", "a.py", "--timeout=10").rows["a"]
    assert (row["status"], row["passing_precision"]) == ("wrong", None)
    assert "no end after 10 s" in row["warnings"][-1]


@pytest.mark.parametrize(
    ("held", "wanted", "fits"),
    [(0.5, 0.5, True), (0.5, 0.6, False), (9, 0, True), (0, None, False), (None, 0, False)],
)
def test_turns_on_a_gpu(tmp_path, monkeypatch, held, wanted, fits):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    has_turn = threading.Event()

    def take_turn():
        with sharing.taking_turn("a card", wanted):
            has_turn.set()

    with sharing.taking_turn("a card", held):
        threading.Thread(target=take_turn, daemon=True).start()
        assert has_turn.wait(30 if fits else 0.1) == fits
    assert has_turn.wait(30)
