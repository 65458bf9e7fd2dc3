"""Timing blocks of one checked call, as the controller asks for them."""

from __future__ import annotations

from contextlib import ExitStack

import numpy as np
import pytest

from kernbench.ab.worker import placement
from kernbench.call.call import Call
from kernbench.config.settings import Settings
from kernbench.engine import environment
from kernbench.engine.origin import Origin
from kernbench.engine.outcome import Outcome
from kernbench.timing import cache_flush, choice, performance
from kernbench.timing.choice import MakeTimer
from kernbench.timing.timer import Timer, TimerUnfit
from kernbench.timing.wall import WallTimer
from kernbench.timing.workload import Workload
from kernbench.workers.channel import Channel, Message

# Earlier placements are held on to, or the allocator would hand out the same pages again.
_HELD_BYTES = 256 << 20


def serve(
    channel: Channel,
    wanted: list[str] | None,
    outcomes: list[Outcome],
    call: Call,
    settings: Settings,
    origin: Origin,
) -> None:
    """Let the controller time the `wanted` rows of a call, or all of them if that is None."""
    named = ((origin.row_name(call, outcome.name), outcome) for outcome in outcomes)
    if rows := {row: outcome for row, outcome in named if wanted is None or row in wanted}:
        try:
            Sampler(rows, call, settings).obey(channel)
        except ConnectionError:
            pytest.exit("the controller is gone")


class Sampler:
    """Describes a call's rows, and obeys the orders `place` and `time` until `go on`."""

    def __init__(self, outcomes: dict[str, Outcome], call: Call, settings: Settings) -> None:
        self._outcomes, self._call, self._settings = outcomes, call, settings
        self._flush = cache_flush.flusher(call.device, call.cache(settings))
        self._held: list[object] = []
        self._held_bytes = 0
        self._attached = ExitStack()
        self._device_timers = choice.device_timers(call.device, settings)
        self._makers: dict[str, MakeTimer] = {}
        self._timer: Timer | None = None

    def obey(self, channel: Channel) -> None:
        channel.send(event="call", rows={row: self._describe(row) for row in self._outcomes})
        with self._attached, performance.undisturbed():
            while (order := channel.receive())["do"] != "go on":
                try:
                    channel.send(event="reply", **self._reply(order))
                except TimerUnfit as reason:
                    channel.send(event="reply", unfit=str(reason))

    def _reply(self, order: Message) -> Message:
        if order["do"] == "place":
            workload = self._place(self._outcomes[order["row"]], order["seed"])
            self._timer = self._timer_for(workload, order["timer"])
            return {"timer": self._timer.name}
        assert self._timer is not None
        self._timer.resize(1)
        if order["warm"]:
            self._timer.take(1)
        self._timer.resize(order["calls"])
        return {"samples": self._timer.take(order["samples"])}

    def _place(self, outcome: Outcome, seed: int) -> Workload:
        if self._held_bytes > _HELD_BYTES:
            self._held, self._held_bytes = [], 0
        binding, ballast = placement.move(outcome.binding, seed)
        self._held_bytes += sum(slot.nbytes for slot in self._call.arguments.slots)
        self._held_bytes += sum(block.nbytes for block in ballast if isinstance(block, np.ndarray))
        workload = Workload(binding, self._flush)
        self._held.append((workload, ballast))
        return workload

    def _timer_for(self, workload: Workload, name: str) -> Timer:
        if name not in self._makers:
            # Launches are slower while a trace is attached.
            self._attached.close()
            self._makers.clear()
        if name == "host":
            return choice.host_timer(workload, self._settings)
        if name not in self._makers:
            opened = choice.device_timer(name, self._call.device)
            self._makers[name] = self._attached.enter_context(opened)
        return self._makers[name](workload, min(WallTimer(workload).take(3)))

    def _describe(self, row: str) -> Message:
        outcome, call, settings = self._outcomes[row], self._call, self._settings
        on_gpu = bool(self._device_timers)
        slots = call.arguments.slots
        return {
            "clocks": ["wall", "device"] if on_gpu else ["wall"],
            "timers": self._device_timers,
            "clock": "device" if on_gpu and call.options.clock != "wall" else "wall",
            "error": outcome.checker.error,
            "threshold": call.options.threshold,
            "budget": call.budget(outcome.binding.name),
            "method": {
                "hardware": environment.describe(call.device, settings.threads)["hardware"],
                "cache": call.cache(settings),
                "threads": settings.threads,
                "streams": call.streams,
                "transfers": call.options.transfers,
                "shapes": [slot.shape for slot in slots],
                "dtypes": [slot.dtype.name for slot in slots],
            },
        }
