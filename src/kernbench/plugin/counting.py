"""`--kernbench-count`: a worker under callgrind runs each test again, and counts its CPU rows."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from kernbench.call.call import Call
from kernbench.config.settings import Settings
from kernbench.engine.origin import Origin
from kernbench.engine.outcome import Outcome
from kernbench.engine.phases import Timing
from kernbench.errors import UsageError
from kernbench.plugin.delegate import Delegate
from kernbench.results.row import Row
from kernbench.support import files
from kernbench.support.limits import allowed_cores
from kernbench.timing import cache_flush
from kernbench.timing.counting import valgrind
from kernbench.timing.workload import Workload
from kernbench.workers.channel import Channel
from kernbench.workers.processes import Ended

Counts = dict[str, Any]
# Valgrind is some fifty times slower, so a kernel of this many seconds takes minutes there.
_LONGEST_CALL = 2.0
_SECONDS_OF_SILENCE = 3600


class Counting:
    def __init__(self, config: pytest.Config) -> None:
        if reason := valgrind.why_unavailable():
            raise UsageError(f"--kernbench-count cannot be used: {reason}")
        self._delegate = Delegate(config)
        self._cannot_start: str | None = None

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
                if said.get("report", {}).get("outcome") == "failed":
                    cause = "its test fails under Valgrind"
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


def stand_in(channel: Channel, dumps: Path, version: str) -> Timing:
    """In the worker: counts in place of timing."""
    from kernbench.timing.counting.counter import CallCounter, instruction_set

    counter, method = CallCounter(dumps), f"{version} on {instruction_set()}"

    def count(outcomes: list[Outcome], call: Call, settings: Settings, origin: Origin) -> None:
        flush = cache_flush.flusher(call.device) if call.cache(settings) == "cold" else None
        for outcome in outcomes if call.device.kind == "cpu" else ():
            counts = counter.count(Workload(outcome.binding, flush)) | {"method": method}
            channel.send(event="counted", counts={origin.row_name(call, outcome.name): counts})

    return count
