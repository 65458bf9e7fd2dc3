"""`--kernbench-count`: a worker under callgrind runs each test again, and counts its CPU rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pytest

from kernbench.errors import UsageError
from kernbench.plugin.delegate import Delegate
from kernbench.regression.counted import Counts
from kernbench.results.row import Row
from kernbench.support import files
from kernbench.support.limits import allowed_cores
from kernbench.timing.counting import valgrind
from kernbench.workers.processes import Ended

# Valgrind is some fifty times slower, so a kernel of this many seconds takes minutes there.
_LONGEST_CALL = 2.0
_SECONDS_OF_SILENCE = 3600


class Counting:
    def __init__(self, config: pytest.Config) -> None:
        if reason := valgrind.why_unavailable():
            raise UsageError(f"--kernbench-count cannot be used: {reason}")
        self._delegate = Delegate(config)
        self._cannot_start: str | None = None
        self.announce: Callable[[], None] = lambda: None
        """Called before a test is counted."""

    def of(self, item: pytest.Item, rows: list[Row]) -> dict[str, Counts | str]:
        """For each of the test's CPU rows, its counts, or why it has none."""
        names = [row.name for row in rows if row.record.device == "cpu"]
        if not names:
            return {}
        if any(row.record.threads != 1 for row in rows):
            return dict.fromkeys(names, "Valgrind runs one thread at a time")
        if any(row.record.time > _LONGEST_CALL for row in rows):
            return dict.fromkeys(names, "a call of this test is too long for Valgrind")
        found: dict[str, Counts | str] = {}
        self.announce()
        cause = self._cannot_start or self._run(item, found.update)
        return {name: found.get(name, cause) for name in names}

    def pytest_sessionfinish(self) -> None:
        self._delegate.stop()

    def _run(self, item: pytest.Item, take: Callable[[Any], None]) -> str:
        """Gives the cause for any row that it has left without counts."""
        cause = "it did not run under Valgrind"
        try:
            if not self._delegate.is_started:
                # Not earlier, since its start would disturb the timing.
                self._start()
            worker = self._delegate.ready()
        except Ended as ended:
            self._cannot_start = f"pytest does not start under Valgrind: {ended}"
            return self._cannot_start
        # Without a next test all fixtures are torn down, so that any test may follow.
        worker.tell(do="run", test=item.nodeid, next=None, cores=allowed_cores())
        try:
            while (said := worker.listen(_SECONDS_OF_SILENCE))["event"] != "finished":
                take(said.get("counts", {}))
                if (report := said.get("report", {})).get("outcome") == "failed":
                    cause = f"its test fails under Valgrind: {_first_line(report['longrepr'])}"
        except Ended as ended:
            self._delegate.kill()
            hint = "; it may need AVX-512, which Valgrind lacks" * ("SIGILL" in str(ended))
            return f"under Valgrind: {ended}{hint}"
        return cause

    def _start(self) -> None:
        dumps = self._delegate.folder / "counts"
        environment = {
            "PYTHONHASHSEED": "0",
            # Code compiled for this processor may not run under Valgrind, or the reverse.
            "NUMBA_CACHE_DIR": str(files.cache_path("numba", "valgrind").with_suffix("")),
            "TORCHINDUCTOR_CACHE_DIR": str(
                files.cache_path("inductor", "valgrind").with_suffix("")
            ),
            **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
        }
        self._delegate.start(valgrind.command(dumps), environment)
        self._delegate.begin({"dumps": dumps, "valgrind": valgrind.version()})


def _first_line(failure: Any) -> str:
    crash = failure.get("reprcrash") if isinstance(failure, dict) else None
    return str(crash["message"] if crash else failure).strip().partition("\n")[0][:200]
