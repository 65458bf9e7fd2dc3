"""The process under callgrind, which counts each CPU row in place of timing it."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from kernbench.call.call import Call
from kernbench.config.settings import Settings
from kernbench.engine.origin import Origin
from kernbench.engine.outcome import Outcome
from kernbench.plugin.session.startup import session_of
from kernbench.plugin.workers.loop import WorkerLoop
from kernbench.timing import cache_flush
from kernbench.timing.counting.counter import CallCounter, instruction_set
from kernbench.timing.workload import Workload

_SWITCHED_OFF = ("kernbench_gate", "kernbench_count", "kernbench_profile", "kernbench_stress")


class CountingWorker(WorkerLoop):
    """Sends the event `counted` for each row."""

    def prepare(self, session: pytest.Session, given: Mapping[str, Any]) -> list[pytest.Item]:
        counter, ours = CallCounter(Path(given["dumps"])), session_of(session.config)
        method = f"{given['valgrind']} on {instruction_set()}"

        def count(outcomes: list[Outcome], call: Call, settings: Settings, origin: Origin) -> None:
            flush = cache_flush.flusher(call.device, call.cache(settings))
            for outcome in outcomes if call.device.kind == "cpu" else ():
                counts = counter.count(Workload(outcome.binding, flush)) | {"method": method}
                row = origin.row_name(call, outcome.name)
                self.channel.send(event="counted", row=row, counts=counts)

        ours.stand_in, ours.settings = count, replace(ours.settings, checks=False)
        return session.items


if __name__ == "__main__":
    worker = CountingWorker(sys.argv[1], no_cov=True, **dict.fromkeys(_SWITCHED_OFF, False))
    sys.exit(pytest.main(sys.argv[2:], [worker]))
