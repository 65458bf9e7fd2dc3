"""In a worker: timing blocks of one checked call, as the controller asks for them."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import numpy as np

from kernbench import environment
from kernbench.ab import placement
from kernbench.ab.channel import Channel, Message
from kernbench.contest import Contest
from kernbench.runner import Lane
from kernbench.settings import Settings
from kernbench.timing import cache_flush, performance
from kernbench.timing.timer import Timer, TimerUnfit
from kernbench.timing.workload import Workload

# Earlier placements are held on to, or the allocator would hand out the same pages again.
_HELD_BYTES = 256 << 20


class Server:
    def __init__(self, lanes: dict[str, Lane], contest: Contest, settings: Settings) -> None:
        self._lanes, self._contest, self._settings = lanes, contest, settings
        cold = contest.cache(settings) == "cold"
        self._flush = cache_flush.flusher(contest.device) if cold else None
        self._held: list[object] = []
        self._held_bytes = 0
        self._tracing = ExitStack()
        self._collect: Any = None
        self._timer: Timer | None = None

    def serve(self, channel: Channel) -> None:
        channel.send(event="call", rows={row: self._describe(row) for row in self._lanes})
        with self._tracing, performance.undisturbed():
            while (order := channel.receive())["do"] != "go on":
                try:
                    channel.send(event="reply", **self._obey(order))
                except TimerUnfit as reason:
                    channel.send(event="reply", unfit=str(reason))

    def _obey(self, order: Message) -> Message:
        if order["do"] == "place":
            self._timer = self._place(self._lanes[order["row"]], order["seed"], order["clock"])
            return {"timer": self._timer.name}
        assert self._timer is not None
        self._timer.resize(1)
        if order["warm"]:
            self._timer.take(1)
        self._timer.resize(order["calls"])
        return {"samples": self._timer.take(order["samples"])}

    def _place(self, lane: Lane, seed: int, clock: str) -> Timer:
        if self._held_bytes > _HELD_BYTES:
            self._held, self._held_bytes = [], 0
        binding, ballast = placement.elsewhere(lane.binding, seed)
        self._held_bytes += sum(slot.nbytes for slot in self._contest.arguments.slots)
        self._held_bytes += sum(block.nbytes for block in ballast if isinstance(block, np.ndarray))
        workload = Workload(binding, self._flush)
        self._held.append((workload, ballast))
        if clock == "device":
            return self._device_timer(workload)
        self._tracing.close()
        self._collect = None
        return performance.host_timer(workload, self._contest.device, self._settings)

    def _device_timer(self, workload: Workload) -> Timer:
        from kernbench.timing import cupti_session
        from kernbench.timing.events import EventTimer
        from kernbench.timing.trace import TraceTimer
        from kernbench.timing.wall import WallTimer

        if self._settings.timer == "events" or cupti_session.why_unavailable():
            return EventTimer(workload, min(WallTimer(workload).take(3)))
        if self._collect is None:
            attached = cupti_session.attached(workload.synchronize)
            self._collect = self._tracing.enter_context(attached)
        return TraceTimer(workload, self._collect)

    def _describe(self, row: str) -> Message:
        lane, contest, settings = self._lanes[row], self._contest, self._settings
        on_gpu = contest.device.framework == "cupy" and settings.timer != "wall"
        slots = contest.arguments.slots
        return {
            "clocks": ["wall", "device"] if on_gpu else ["wall"],
            "clock": "device" if on_gpu and contest.options.clock != "wall" else "wall",
            "error": lane.checker.error,
            "threshold": contest.options.threshold,
            "budget": contest.budget(lane.binding.name),
            "method": {
                "hardware": environment.describe(contest.device, settings.threads)["hardware"],
                "cache": contest.cache(settings),
                "threads": settings.threads,
                "streams": contest.streams,
                "transfers": contest.options.transfers,
                "shapes": [slot.shape for slot in slots],
                "dtypes": [slot.dtype.name for slot in slots],
            },
        }
