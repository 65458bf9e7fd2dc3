"""In the worker under callgrind: counting in place of timing."""

from __future__ import annotations

from pathlib import Path

from kernbench.call.call import Call
from kernbench.config.settings import Settings
from kernbench.engine.origin import Origin
from kernbench.engine.outcome import Outcome
from kernbench.engine.phases import Timing
from kernbench.timing import cache_flush
from kernbench.timing.workload import Workload
from kernbench.workers.channel import Channel


def stand_in(channel: Channel, dumps: Path, version: str) -> Timing:
    from kernbench.timing.counting.counter import CallCounter, instruction_set

    counter, method = CallCounter(dumps), f"{version} on {instruction_set()}"

    def count(outcomes: list[Outcome], call: Call, settings: Settings, origin: Origin) -> None:
        flush = cache_flush.flusher(call.device, call.cache(settings))
        for outcome in outcomes if call.device.kind == "cpu" else ():
            counts = counter.count(Workload(outcome.binding, flush)) | {"method": method}
            channel.send(event="counted", counts={origin.row_name(call, outcome.name): counts})

    return count
