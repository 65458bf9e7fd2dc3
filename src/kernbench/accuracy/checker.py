"""The accuracy phases for one implementation."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from time import perf_counter
from typing import Any

from kernbench.accuracy import memory, structure
from kernbench.accuracy.reference import split_outputs
from kernbench.accuracy.verdict import Accepted, Judge, Wrong
from kernbench.arrays import chunks, frameworks
from kernbench.arrays.dtypes import Host
from kernbench.call.binding import Binding
from kernbench.call.peak_memory import PeakMemory
from kernbench.errors import AccuracyError, add_lines

_DRAWS = 2
_DRAWS_WHEN_WEAK = 8
_MOST_REPEATS = 256
_FEWEST_REPEATS = 4
_SLOW_CALL = 0.05
_LONGEST_DELAY = 0.2
_LARGEST_KEPT = 32 << 20


class Checker:
    """Calls a kernel under watch. `judge_of(draw)` is None for a call that has no reference."""

    def __init__(self, binding: Binding, judge_of: Callable[[int], Judge] | None) -> None:
        self._binding = binding
        self._judge_of = judge_of
        self._draws = _DRAWS if binding.arguments.redrawn else 1
        self._accepted: dict[int, list[Host]] = {}
        self._fingerprints: dict[int, object] = {}
        self._seconds = 0.0
        self.error: float | None = None
        self.peak_memory = PeakMemory(binding)
        self.calls = 0
        self.first_call = 0.0
        self.output: Any = None
        self.refusal: AccuracyError | None = None
        self._surroundings: memory.Surroundings | None = None

    @property
    def call_seconds(self) -> float:
        """How long the latest call took, roughly."""
        return self._seconds

    def before_timing(self, repeat_seconds: float) -> None:
        """Check fresh draws in the same buffers, then keep calling in case of a race."""
        with self.peak_memory.counting():
            if self._judge_of is None:
                # Twice, because the first call may compile and must not calibrate anything.
                self.finish()
                self.finish()
                return
            verdicts = [self._check(call % self._draws, "") for call in range(_DRAWS)]
        while self._draws > 1 and len(verdicts) < _DRAWS_WHEN_WEAK and _undecided(verdicts):
            verdicts.append(self._check(len(verdicts), ""))
        for message in _always_vacuous(verdicts[: len(verdicts) if self._draws > 1 else 1]):
            raise self._refusal(Wrong(message), 0)
        self._check_waits()
        self._repeat(repeat_seconds, "")

    def after_timing(self, repeat_seconds: float) -> None:
        """Check that it is still right, ending on the caller's own values."""
        if self._judge_of is not None:
            self._repeat(repeat_seconds, " after timing")
            if self._draws > 1 and self._seconds < _SLOW_CALL:
                self._check(1, " after timing")
        self.finish(" after timing")

    def finish(self, when: str = "") -> None:
        """Leave `output`, and the caller's arrays, as one call on the caller's own values does."""
        if self._judge_of is not None:
            self._check(0, when)
        else:
            self._binding.load(0)
            self.output = None
            self._call()

    def clean_up(self) -> None:
        """After a failure: leave the arguments, and the memory around them, as they came."""
        (self._surroundings or memory.Surroundings(self._binding)).mend()
        self._binding.arguments.restore()
        self.output = self.error = None

    def _check_waits(self) -> None:
        """Make each stream late in turn, since a missing wait seldom shows by itself."""
        streams, seconds = self._binding.device.active_streams, self._seconds
        if streams is None:
            return
        for name in streams.concurrent:
            delay = streams.holding_back(name, min(2 * seconds + 0.002, _LONGEST_DELAY))
            try:
                self._check((self._binding.draw + 1) % self._draws, "", delay)
            except AccuracyError as error:
                cause = "another stream does not wait for it"
                add_lines(error, f"the {name} stream was held back in this call: {cause}")
                raise
        self._seconds = seconds

    def _check(
        self, draw: int, when: str, delay: AbstractContextManager[None] | None = None
    ) -> Accepted:
        assert self._judge_of is not None
        binding = self._binding
        binding.load(draw)
        judge = self._judge_of(draw)
        self._prepare()
        surroundings = self._surroundings = memory.Surroundings(binding)
        binding.poison_outputs(self.calls)
        self.output = None
        memory.spoil_free_memory(binding, judge.shapes())
        # Poisoning an allocation waits for its stream, which would undo the delay.
        with delay or binding.device.poisoning_allocations():
            self._call()
        verdict = self._judge(self.output, draw, when, surroundings)
        # Requests have equal inputs, so a kernel that is one call late is right after the first.
        if binding.first_of_several is not None:
            self._judge(binding.first_of_several, draw, when, surroundings)
        return verdict

    def _repeat(self, seconds: float, when: str) -> None:
        """Cheap calls: a result with the bits of an accepted one needs no second look."""
        if self._seconds > _SLOW_CALL:
            return
        deadline = perf_counter() + seconds
        for repeat in range(_MOST_REPEATS):
            if repeat >= _FEWEST_REPEATS and perf_counter() > deadline:
                return
            # Where it is cheap draws alternate, so that what a call leaves behind is never right.
            draw = repeat % self._draws if self._accepted else self._binding.draw
            self._binding.load(draw)
            self._binding.poison_outputs(self.calls)
            self._call()
            if not _same(split_outputs(self.output), self._accepted.get(draw, [])):
                self._judge(self.output, draw, when, memory.Surroundings(self._binding))

    def _prepare(self) -> None:
        if not self._binding.is_prepared:
            with self.peak_memory.preparing():
                self._binding.prepare()

    def _call(self) -> None:
        self._prepare()
        # Not the first call, in which libraries try out algorithms and their workspaces.
        with self.peak_memory.calling() if self.calls == 1 else nullcontext():
            start = perf_counter()
            returned = self._binding.call()
            self._seconds = perf_counter() - start
        self.first_call = self.first_call if self.calls else self._seconds
        self.calls += 1
        self.output = self._binding.outputs(returned)

    def _judge(
        self, output: Any, draw: int, when: str, surroundings: memory.Surroundings
    ) -> Accepted:
        assert self._judge_of is not None
        judge, hosts = self._judge_of(draw), []
        try:
            surroundings.require_intact(draw)
            outputs = split_outputs(structure.in_order(output, judge.names()))
            structure.require_arrays(outputs)
            hosts = [frameworks.to_host(each) for each in outputs]
            structure.require_shapes(hosts, judge.shapes(), self._binding.arguments)
            fingerprint = [(host.dtype, chunks.checksum(host)) for host in hosts]
            if fingerprint == self._fingerprints.get(draw):
                return Accepted()
            accepted = judge.judge(outputs, hosts)
        except Wrong as wrong:
            raise self._refusal(wrong, draw, self._history(draw, when, hosts)) from None
        self.error = max(self.error or 0.0, accepted.error)
        self._fingerprints[draw] = fingerprint
        if sum(host.nbytes for host in hosts) <= _LARGEST_KEPT:
            self._accepted[draw] = [host.copy() for host in hosts]
        return accepted

    def _refusal(self, wrong: Wrong, draw: int, history: str = "") -> AccuracyError:
        self.refusal = AccuracyError(f"{self._binding.name}: {wrong}{history}")
        vars(self.refusal).update(wrong.fields, implementation=self._binding.name, draw=draw)
        return self.refusal

    def _history(self, draw: int, when: str, hosts: list[Host]) -> str:
        if self.calls == 1:
            return ""
        if any(_same(hosts, earlier) for d, earlier in self._accepted.items() if d != draw):
            cause = "this is the result for earlier inputs: is it cached, or never recomputed?"
        elif draw in self._fingerprints or when:
            cause = "it was right on these same inputs before: look for a race, or for kept state"
        else:
            names = ", ".join(slot.label for slot in self._binding.arguments.redrawn)
            cause = (
                f"it was right until new values were drawn into {names}: it may fail on some "
                "values only, or keep old ones (mark weights with tensors.constant)"
            )
        return f"\n  on checked call {self.calls}{when}: {cause}"


def _same(outputs: list[Any], accepted: list[Host]) -> bool:
    return len(outputs) == len(accepted) and all(
        chunks.same_bits(frameworks.to_host(output), earlier)
        for output, earlier in zip(outputs, accepted, strict=True)
    )


def _undecided(verdicts: list[Accepted]) -> bool:
    return any(verdict.weak for verdict in verdicts) or bool(_always_vacuous(verdicts))


def _always_vacuous(verdicts: list[Accepted]) -> list[str]:
    """One draw can give a result near zero by chance."""
    first = verdicts[0].vacuous
    return [first[index] for index in first if all(index in v.vacuous for v in verdicts)]
