"""Timing blocks of one checked call, as the controller asks for them."""

from __future__ import annotations

from contextlib import ExitStack
from statistics import median

import numpy as np
import pytest

from kernbench.ab.worker import placement
from kernbench.call.call import Call
from kernbench.config.settings import Settings
from kernbench.engine import environment, launches, recording
from kernbench.engine.origin import Origin
from kernbench.engine.outcome import Outcome
from kernbench.regression.checking import Checking
from kernbench.timing import cache_flush, choice, performance, sustaining
from kernbench.timing.choice import MakeTimer
from kernbench.timing.cuda import activity
from kernbench.timing.cuda.trace import TraceTimer
from kernbench.timing.measurement import Measurement
from kernbench.timing.timer import Timer, TimerUnfit
from kernbench.timing.wall import WallTimer
from kernbench.timing.workload import Workload
from kernbench.workers.channel import Channel, Message

# Earlier placements are held on to, or the allocator would hand out the same pages again.
_HELD_BYTES = 256 << 20


class Server:
    """Lets the controller time the `wanted` rows of a test, or all of them if that is None."""

    def __init__(self, channel: Channel, wanted: list[str] | None) -> None:
        self._channel, self._wanted = channel, wanted
        self._checks: dict[str, Checking] = {}
        self._latest: list[tuple[str, Outcome, Call]] = []

    def __call__(
        self, outcomes: list[Outcome], call: Call, settings: Settings, origin: Origin
    ) -> None:
        self.checks()
        named = ((origin.row_name(call, outcome.name), outcome) for outcome in outcomes)
        rows = {row: each for row, each in named if self._wanted is None or row in self._wanted}
        self._latest = [(row, outcome, call) for row, outcome in rows.items()]
        if rows:
            try:
                Sampler(rows, call, settings).obey(self._channel)
            except ConnectionError:
                pytest.exit("the controller is gone")

    def checks(self) -> dict[str, Checking]:
        """Say how each row so far was checked. That is known only once its call has returned."""
        for row, outcome, call in self._latest:
            tried = (outcome.stress or {}).get("tried", [])
            found = outcome.checker.error, recording.resolution(outcome), tried
            kept = list(call.options.guarantees), outcome.checker.has_same_bits, call.exemptions
            self._checks[row] = Checking(*found, recording.redrawn(outcome, call), *kept)
        self._latest = []
        return self._checks


class Sampler:
    """Describes a call's rows, and obeys the controller's orders until `go on`."""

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
        if order["do"] == "launches":
            traced = self._timer.traced if isinstance(self._timer, TraceTimer) else []
            leaves = traced and not self._call.options.transfers and activity.leaves_device(traced)
            return {"launches": launches.breakdown(traced), "leaves_device": bool(leaves)}
        if order["do"] == "sustain":
            return {"samples": [self._sustained(self._timer)]}
        self._timer.resize(1)
        if order["warm"]:
            self._timer.take(1)
        self._timer.resize(order["calls"])
        return {"samples": self._timer.take(order["samples"])}

    def _sustained(self, timer: Timer) -> float:
        """Load the GPU with this side alone until it has settled, and give a call's time then."""
        self._detach()
        workload, is_on_device = timer.workload, not isinstance(timer, WallTimer)
        burst = WallTimer(workload).take(3)
        found = Measurement(timer.name, burst, 1, 0, None, device=burst if is_on_device else [])
        sustaining.measure_again(workload, found)
        if is_on_device and not found.device:
            raise TimerUnfit("it could not be timed on the device under sustained load")
        return median(found.device if is_on_device else found.wall)

    def _detach(self) -> None:
        self._attached.close()
        self._makers.clear()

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
            self._detach()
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
            "named_clock": call.options.clock,
            "threshold": call.options.threshold,
            "budget": call.budget(outcome.binding.name),
            "method": {
                "hardware": environment.describe(call.device, settings.threads)["hardware"],
                "cache": call.cache(settings),
                "threads": settings.threads,
                "sustained": call.is_sustained(settings),
                "streams": call.streams,
                "transfers": call.options.transfers,
                "shapes": [slot.shape for slot in slots],
                "dtypes": [slot.dtype.name for slot in slots],
            },
        }
