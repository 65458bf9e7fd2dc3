"""A script that forks workers, reports how they end, and ends them when its own starter is gone.

Where libraries lie in memory is drawn anew for each program, and can change a short kernel's time
by a tenth. Forked from one process, the two sides of `ab` share the draw. It imports nothing of
kernbench or NumPy, since either may be the project under test.
"""

from __future__ import annotations

import json
import os
import runpy
import signal
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

Launch = dict[str, Any]
"""The fields of a `processes.Job`, and the file descriptors `channel`, `log` and `status`."""


def main(launches: list[Launch]) -> None:
    # A request to stop waits until every worker is known.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    workers: dict[int, Launch] = {}
    for launch in launches:
        if not (pid := os.fork()):
            _keep_descriptors_of(launch, launches)
            _become_worker(launch)
            return
        # Both do this, since either may be first.
        with suppress(OSError):
            os.setpgid(pid, pid)
        workers[pid] = launch
    for launch in launches:
        os.close(launch["channel"])
    _supervise(workers)


def _keep_descriptors_of(own: Launch, launches: list[Launch]) -> None:
    for stream in (sys.stdout, sys.stderr):
        os.dup2(own["log"], stream.fileno())
    for launch in launches:
        os.close(launch["log"])
        os.close(launch["status"])
        if launch is not own:
            os.close(launch["channel"])


def _become_worker(launch: Launch) -> None:
    os.setpgid(0, 0)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    os.chdir(launch["folder"])
    os.environ["PYTHONPATH"] = os.pathsep.join(launch["import_folders"])
    os.environ.update(launch["environment"])
    if not launch["module"]:
        os.execvp(launch["arguments"][0], launch["arguments"])
    arguments = [str(launch["channel"]), *launch["arguments"]]
    # Apple's frameworks do not work in a forked process.
    if launch["runner"] or sys.platform == "darwin":
        command = [*launch["runner"], sys.executable, "-P", "-m", launch["module"], *arguments]
        os.execvp(command[0], command)
    sys.path[:] = dict.fromkeys([*launch["import_folders"], *sys.path])
    sys.argv[1:] = arguments
    runpy.run_module(launch["module"], run_name="__main__", alter_sys=True)


def _supervise(workers: dict[int, Launch]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: _kill_groups(workers))
    threading.Thread(target=_stop_with_starter, daemon=True).start()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
    while workers:
        pid, status = os.wait()
        if launch := workers.pop(pid, None):
            _kill_groups([pid])
            with suppress(BrokenPipeError):
                os.write(launch["status"], b"%d" % os.waitstatus_to_exitcode(status))


def _stop_with_starter() -> None:
    """Stop when our input closes: it is a pipe that does so however the starter ends."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _kill_groups(leaders: Iterable[int]) -> None:
    for leader in list(leaders):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
