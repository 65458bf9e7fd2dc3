"""The accuracy phases for one implementation."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from time import perf_counter
from typing import Any

from kernbench.accuracy.guards import allocations, memory
from kernbench.accuracy.guards.copies import InputCopies
from kernbench.accuracy.oracles import OracleCache
from kernbench.accuracy.references.base import Reference
from kernbench.accuracy.verdict import CheckVerdict, Unjudgeable, Wrong
from kernbench.arrays import compute, outputs
from kernbench.call import state
from kernbench.call.binding import Binding
from kernbench.call.peak_memory import PeakMemory
from kernbench.capture.reproducer import Reproducer
from kernbench.capture.standby import Standby
from kernbench.errors import AccuracyError, add_lines
from kernbench.tensors.slots import Slot
from kernbench.tensors.variations import Draw, Stress

_DRAWS = 2
_DRAWS_WHEN_WEAK = 8
_MOST_REPEATS = 256
_FEWEST_REPEATS = 4
_SLOW_CALL = 0.05
_LONGEST_DELAY = 0.2
_LARGEST_ALTERNATED = 32 << 20


class Checker:
    """Calls a kernel under watch. `oracles` is None for a call that has no reference."""

    def __init__(
        self, binding: Binding, oracles: OracleCache | None, standby: Standby | None = None
    ) -> None:
        self.binding = binding
        self._oracles, self._standby = oracles, standby
        self._reproducing_options: dict[str, Any] = {}
        self._first_bits: dict[Draw, object] = {}
        self.has_same_bits: bool | None = None
        """Whether calls on the same inputs have given the same bits. None before a second one."""
        self._draws = _DRAWS if binding.arguments.redrawn else 1
        self._fingerprints: dict[Draw, object] = {}
        self._seconds = 0.0
        self.verdict: CheckVerdict | None = None
        """All that the ordinary draws have shown. None until one has passed."""
        self.error: float | None = None
        self.peak_memory = PeakMemory(binding)
        self.calls = 0
        self.stressed: dict[Stress, str | None] = {}
        """For each stress draw so far, why it could not be judged, or None if it was."""
        self._is_under_stress = False
        self.changed_input: str | None = None
        """What an unchecked kernel wrote to without declaring it."""
        self.first_call = 0.0
        self.output: Any = None
        self._left: state.Values = {}
        self._state: tuple[Any, ...] = ()
        self.refusal: AccuracyError | None = None
        self._surroundings: memory.Surroundings | None = None

    @property
    def call_seconds(self) -> float:
        """How long the latest call took, roughly."""
        return self._seconds

    @property
    def reference(self) -> Reference | None:
        return self._oracles.reference if self._oracles else None

    def before_timing(self, repeat_seconds: float) -> None:
        """Check fresh draws, then keep calling in case of a data race."""
        if self._oracles is None:
            self._call_unchecked()
            return
        verdicts = self._check_first_draws(InputCopies(self.binding, self._oracles.call))
        while self._draws > 1 and len(verdicts) < _DRAWS_WHEN_WEAK and _undecided(verdicts):
            verdicts.append(self._check(len(verdicts), ""))
        for message in _always_vacuous(verdicts[: len(verdicts) if self._draws > 1 else 1]):
            raise self.refuse(Unjudgeable(message), 0)
        self.watch_allocations()
        self._check_waits()
        self._repeat(repeat_seconds, "")

    def after_timing(self, repeat_seconds: float) -> None:
        """Check that it is still right, ending on the caller's own values."""
        self.binding.state.restore()
        if self._oracles is not None:
            self._repeat(repeat_seconds, " after timing")
            if self._draws > 1 and self._seconds < _SLOW_CALL:
                self._check(1, " after timing")
        self.finish(" after timing")

    def finish(self, when: str = "") -> None:
        """Leave `output`, and the caller's arrays, as one call on the caller's own values does."""
        if self._oracles is not None:
            self._check(0, when)
        else:
            self.output = None
            with self.peak_memory.excluding():
                self.binding.load(0)
            self._prepare()
            self.binding.rewind()
            self._call()

    def check(self, draw: Draw) -> CheckVerdict:
        """One call under stress, which does not count towards `error` and `verdict`."""
        self._is_under_stress = True
        try:
            return self._check(draw, "")
        finally:
            self._is_under_stress = False

    def results(self, draw: Draw = 0) -> tuple[Any, tuple[Any, ...]]:
        """The output of one more call, which is not judged, and the state that it has left."""
        self.output = None
        self.binding.load(draw)
        self._prepare()
        self.binding.poison_outputs(self.calls)
        self.binding.rewind()
        self._call()
        return self.output, self._state

    def watch_allocations(self, margins: allocations.Margins | None = None) -> Any:
        """Give the `results` of a call with guards around what it allocates, and judge those."""
        self.binding.load(0)
        self._stand_by()
        self._prepare()
        guards, seconds = allocations.GuardedAllocations(self.binding, margins), self._seconds
        with self.binding.inside(guards.placed):
            found = self.results()
        self._seconds = seconds
        with self.refusing():
            guards.require_intact()
        return found

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """Around a test of the loaded draw: what it finds `Wrong` is the kernel's fault."""
        try:
            yield
        except Unjudgeable:
            raise
        except Wrong as wrong:
            raise self.refuse(wrong, self.binding.draw) from None

    @contextmanager
    def deputy(self, binding: Binding, oracles: OracleCache | None) -> Iterator[Checker]:
        """A checker of another binding of this implementation, whose failures are this one's."""
        deputy = Checker(binding, oracles, self._standby)
        deputy.calls, deputy._reproducing_options = self.calls, self._reproducing_options
        try:
            yield deputy
        except Exception as error:
            if self._standby and error is binding.raised:
                # Other shapes may be tried before this one is reported.
                vars(error)["_reproducer"] = self._standby.reproducer
            raise
        finally:
            self.refusal, self.binding.raised = deputy.refusal, binding.raised
            if not binding.device.fault():
                deputy.mend()

    @contextmanager
    def on_other_arrays(self, array_of: Callable[[Slot], Any]) -> Iterator[Binding]:
        """Check the same implementation, prepared anew, on other arrays."""
        own = self.binding
        self.binding = own.moved(array_of)
        try:
            yield self.binding
        finally:
            own.raised, self.binding.raised = self.binding.raised, None
            self.binding, self._surroundings = own, None

    @contextmanager
    def reproduced_with(self, **options: Any) -> Iterator[None]:
        """Around checks whose failure shows only if a reproducer passes these options too."""
        self._reproducing_options = options
        try:
            self.binding.load(0)
            self._stand_by()
            yield
        finally:
            self._reproducing_options = {}

    def keep_reproducer(self, error: Exception) -> None:
        if self._standby:
            self._standby.keep(error)

    def blamed_for(self, error: Exception) -> Exception:
        """Make an earlier refusal or error of this implementation its latest, to be raised."""
        if isinstance(error, AccuracyError):
            self.refusal = error
        else:
            self.binding.raised = error
        return error

    def gave_the_same_as(self, draw: Draw) -> bool:
        return self._fingerprint(self.output) == self._fingerprints.get(draw)

    @property
    def gave_one_result(self) -> bool:
        """Whether every draw so far has had the same one."""
        first, *others = self._fingerprints.values()
        return all(each == first for each in others)

    def clean_up(self) -> None:
        """After a failure."""
        self.mend()
        self.output = self.error = self.verdict = None
        self._left, self._state = {}, ()

    def mend(self) -> None:
        """Leave the arguments, and the memory around them, as they came."""
        (self._surroundings or memory.Surroundings(self.binding)).mend()
        self.binding.arguments.restore()
        self.binding.state.restore()

    def _call_unchecked(self) -> None:
        """Twice, because the first call may compile and must not calibrate anything."""
        with self.peak_memory.counting():
            self.finish()
            with self.peak_memory.excluding():
                if changed := memory.changed_input(self.binding):
                    self.changed_input = changed
                    self.binding.arguments.restore()
            self.finish()

    def _check_first_draws(self, copies: InputCopies) -> list[CheckVerdict]:
        with self.peak_memory.counting():
            first = self._check_first_call(copies) if copies.arrays else self._check(0, "")
            return [first, self._check(1 % self._draws, "")]

    def _check_first_call(self, copies: InputCopies) -> CheckVerdict:
        """On copies. A kernel may refuse those by raising, if it does so each time."""
        with self.peak_memory.excluding():
            self.binding.load(0)
        # Now, so that what the first call keeps counts towards the peak.
        self._prepare()
        if verdict := self._check_on(copies):
            return verdict
        error = self.binding.raised
        try:
            verdict = self._check(0, "")
            if error is not None and self._check_on(copies):
                raise self.blamed_for(error)
        finally:
            del error  # Its traceback leads back to this frame, and would keep the arrays.
        self.binding.raised = None
        return verdict

    def _check_on(self, copies: InputCopies) -> CheckVerdict | None:
        """Gives None if the kernel raises."""
        try:
            with self.on_other_arrays(copies.array_of) as binding:
                binding.prepare()
                verdict = self._check(0, "", of_copies=copies.buffers)
        except Exception as error:
            if error is not self.binding.raised or self.binding.device.fault():
                raise
            self.binding.state.restore()
            return None
        with self.refusing(), self.peak_memory.excluding():
            memory.Surroundings(self.binding).require_intact()
        if not copies.are_aligned_alike:
            self._first_bits.clear()
        return verdict

    def _check_waits(self) -> None:
        """Make each stream late in turn, since a missing wait seldom shows by itself."""
        streams, seconds = self.binding.device.active_streams, self._seconds
        if streams is None:
            return
        for name in streams.concurrent:
            delay = streams.holding_back(name, min(2 * seconds + 0.002, _LONGEST_DELAY))
            try:
                self._check(int(self.binding.draw == 0 and self._draws > 1), "", delay)
            except AccuracyError as error:
                cause = "another stream does not wait for it"
                add_lines(error, f"the {name} stream was held back in this call: {cause}")
                raise
        self._seconds = seconds

    def _check(
        self,
        draw: Draw,
        when: str,
        delay: AbstractContextManager[None] | None = None,
        of_copies: memory.Buffers | None = None,
    ) -> CheckVerdict:
        assert self._oracles is not None
        binding = self.binding
        self.output = None
        with self.peak_memory.excluding():
            binding.load(draw)
            self._oracles.of(draw)  # Made now, so that its memory is not counted as the kernel's.
            self._stand_by()
        self._prepare()
        memory.turn_guards(binding, self.calls)
        surroundings = self._surroundings = memory.Surroundings(binding, of_copies)
        binding.poison_outputs(self.calls)
        binding.rewind()
        memory.spoil_free_memory(binding, self._oracles.of(draw).shapes())
        # Poisoning an allocation waits for its stream, which would undo the delay.
        with delay or binding.device.poisoning_allocations():
            self._call()
        with self.peak_memory.excluding():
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
        is_small = (
            sum(slot.nbytes for slot in self.binding.arguments.redrawn) <= _LARGEST_ALTERNATED
        )
        for repeat in range(_MOST_REPEATS):
            if repeat >= _FEWEST_REPEATS and perf_counter() > deadline:
                return
            # Where it is cheap draws alternate, so that what a call leaves behind is never right.
            draw = repeat % self._draws if is_small else self.binding.draw
            if self._fingerprint(self.results(draw)[0]) != self._fingerprints.get(draw, ()):
                self._judge(self.output, draw, when, memory.Surroundings(self.binding))

    def _stand_by(self) -> None:
        if self._standby and self._oracles:
            self._standby.update(self._oracles.call, self.binding, self._reproducing_options)

    def _note_bits(self, draw: Draw, fingerprint: object) -> None:
        if draw in self._first_bits and fingerprint is not None:
            is_same = fingerprint == self._first_bits[draw]
            self.has_same_bits = is_same and self.has_same_bits is not False
        self._first_bits.setdefault(draw, fingerprint)

    def _prepare(self) -> None:
        if not self.binding.is_prepared:
            with self.peak_memory.preparing():
                self.binding.prepare()

    def _call(self) -> None:
        self._prepare()
        # Not the first call, in which libraries try out algorithms and their workspaces.
        with self.peak_memory.calling() if self.calls == 1 else nullcontext():
            start = perf_counter()
            returned = self.binding.call()
            self._seconds = perf_counter() - start
        self.first_call = self.first_call if self.calls else self._seconds
        self.calls += 1
        binding, labels = self.binding, self.binding.arguments.state
        returned, self._left = binding.state.take(returned)
        self.output = binding.outputs(returned)
        if labels:
            left = binding.state.values(binding.arguments.named(binding.args, binding.kwargs))
            self._state = tuple(map((left | self._left).get, labels))
            if self.output is None:
                self.output = self._state[0] if len(labels) == 1 else self._state

    def _fingerprint(self, output: Any) -> object:
        """That of a result and of the latest state. None unless they are arrays and numbers."""
        found = outputs.split((output, self._state))
        if not all(map(outputs.is_output, found)):
            return None
        return outputs.outline(output), [o is not None and compute.fingerprint(o) for o in found]

    def _judge(
        self, output: Any, draw: Draw, when: str, surroundings: memory.Surroundings
    ) -> CheckVerdict:
        assert self._oracles is not None
        fingerprint = None
        try:
            surroundings.require_intact()
            if self.reference and not self._oracles.call.differentiation:
                memory.require_no_other_state(self.binding, self._left)
            fingerprint = self._fingerprint(output)
            if not self._is_under_stress:
                self._note_bits(draw, fingerprint)
            if fingerprint == self._fingerprints.get(draw, ()):
                return CheckVerdict()
            verdict = self._oracles.of(draw).judge(output, self._state)
        except Wrong as wrong:
            # Its frames hold float64 arrays, and another check may need their room.
            wrong.__traceback__ = None
            if isinstance(wrong, Unjudgeable) and self._is_under_stress:
                raise
            history = "" if self._is_under_stress else self._history(draw, when, fingerprint)
            if self.calls == 1 and fingerprint is not None and not isinstance(wrong, Unjudgeable):
                history = self._oracles.other_reading(output)
            history += memory.untouched_state(self.binding, self._left)
            if plan := self._oracles.call.differentiation:
                history += plan.hints.get(self.binding.name, "")
            raise self.refuse(wrong, draw, history) from None
        if not self._is_under_stress:
            self.error, self.verdict = (
                max(self.error or 0.0, verdict.error),
                self.verdict or CheckVerdict(),
            )
            self.verdict.add(verdict)
        self._fingerprints[draw] = fingerprint or ()
        return verdict

    def refuse(self, wrong: Wrong, draw: Draw, history: str = "") -> AccuracyError:
        self.refusal = AccuracyError(f"{self.binding.name}: {wrong}{history}")
        vars(self.refusal).update(wrong.fields, implementation=self.binding.name, draw=draw)
        self.refusal._is_undecided = isinstance(wrong, Unjudgeable)
        if self._oracles:
            # A fault that has come only on a later call may need the values of an earlier one.
            is_later = self.calls > 1 and self._draws > 1 and not self.binding.arguments.stress
            self.refusal._reproducer = Reproducer(
                self._oracles.call,
                self.binding,
                self._reproducing_options,
                with_earlier=is_later,
                is_limited=self._standby is None,
            )
        return self.refusal

    def _history(self, draw: Draw, when: str, fingerprint: object) -> str:
        if self.calls == 1:
            return ""
        if any(fingerprint == earlier for d, earlier in self._fingerprints.items() if d != draw):
            cause = (
                "this is the result for earlier inputs: is it cached, or never recomputed? "
                "Only prepare= may keep an input's address"
            )
        elif draw in self._fingerprints or when:
            cause = (
                "it was right on these same inputs before: look for a data race, or for kept state "
                "(mark weights with tensors.constant)"
            )
        else:
            names = ", ".join(slot.label for slot in self.binding.arguments.redrawn)
            cause = (
                f"it was right until new values were drawn into {names}: it may fail on some "
                "values only, or keep old ones (mark weights with tensors.constant)"
            )
        return f"\n  on checked call {self.calls}{when}: {cause}"


def _undecided(verdicts: list[CheckVerdict]) -> bool:
    return any(verdict.is_weak for verdict in verdicts) or bool(_always_vacuous(verdicts))


def _always_vacuous(verdicts: list[CheckVerdict]) -> list[str]:
    """One draw can give a result near zero by chance."""
    first = verdicts[0].vacuous
    return [first[index] for index in first if all(index in v.vacuous for v in verdicts)]
