"""The steps from a task to its verdict: check each workload, and then race on each."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import torch

from kernbench.accuracy.stress import trials
from kernbench.arrays import precision
from kernbench.call.call import Call
from kernbench.config.settings import Settings
from kernbench.definitions.implementation import Implementation
from kernbench.devices.base import Device
from kernbench.devices.sharing import pin
from kernbench.engine import core, recording
from kernbench.engine.origin import Origin
from kernbench.engine.result import Result, doubts_of, rows_of
from kernbench.errors import AccuracyError, DeviceError, KernbenchError, add_lines, is_out_of_memory
from kernbench.problems import statuses
from kernbench.problems.forms.definition import DefinedProblem
from kernbench.problems.worker import failures, figures, shortcuts
from kernbench.problems.worker.definition_pairing import DefinitionPairing
from kernbench.problems.worker.device_turns import DeviceTurns
from kernbench.problems.worker.failures import BASELINE, CANDIDATE
from kernbench.problems.worker.link import SupervisorLink
from kernbench.problems.worker.module_pairing import ModulePairing
from kernbench.problems.worker.own_globals import OwnGlobals
from kernbench.problems.worker.pairing import Pairing
from kernbench.problems.worker.plain_result import PlainResult
from kernbench.support import progress
from kernbench.tensors.factory import Tensors
from kernbench.timing import conditions
from kernbench.workers import crash_context
from kernbench.workers.processes import CRASHED

_LOWER_PRECISIONS = ("tf32", "float16", "bfloat16")
# Shares of a reference's largest result. Sums in another order, as atomics make them, stay below
# the first, and a reference that differs from itself by the second is random.
_REORDERING, _RANDOM = 1e-5, 1e-2
# A later run of the reference may differ by this many times what the first two did.
_WAVERINGS = 8
_ON_OTHER_TENSORS = (
    "it was right until it was given other tensors: it may keep the address of an argument, "
    "as a CUDA graph does that has captured a read of one"
)


class CandidateUnjudged(KernbenchError):
    """Something other than the candidate's result stands in the way of a verdict."""


def judge(link: SupervisorLink) -> None:
    """Report the verdict on the link's task."""
    if link.cores:
        pin(link.cores)
        torch.set_num_threads(len(link.cores))
    conditions.idle_gpu_processes = link.others
    link.step("opening the device")
    turns = DeviceTurns(link)
    try:
        device = turns.open()
    except KernbenchError as error:
        # On a GPU that others have filled, it gets a second try alone.
        found = {"cause": str(error), "lacked_memory": turns.is_shared, "ends_run": True}
        link.report(status=statuses.UNJUDGED, **found)
        return
    link.report(device=device.name, hardware=device.describe().get("hardware"))
    # Lines of progress would only crowd the cause of a crash.
    with device.selected(), progress.written_to(lambda line: None):
        Evaluation(link, device, turns).run()


class Evaluation:
    """Judges one candidate, and reports each finding as soon as it has it."""

    def __init__(self, link: SupervisorLink, device: Device, turns: DeviceTurns) -> None:
        self._link, self._device, self._turns, self._task = link, device, turns, link.task
        self._options = options = link.task.options
        self._settings = Settings(
            seed=options.seed, threads=options.threads, stress=options.stress, has_ceilings=False
        )
        self._stress = self._settings.kinds_of_stress
        self._pairing: Pairing
        self._own: OwnGlobals
        self._has_started = self._is_loaded = False
        self._raised: BaseException | None = None
        """The latest error of the candidate's own code."""
        self._warnings = dict[str, None]()
        self._workload = 0
        self._inputs: tuple[Any, ...] = ()
        self._expected: PlainResult | None = None
        """The reference's result on those inputs, from before the candidate has met them."""
        self._leeway = 0.0
        """How far from that a later result of the reference may be."""

    def run(self) -> None:
        try:
            self._link.report(**self._verdict(), **self._remarks())
            return
        except BaseException as error:  # noqa: BLE001 - sys.exit, too, gives a verdict
            found = self._failure(error)
        self._raised = None
        self._link.report(**found, **self._remarks())
        if self._expected is not None and self._is_loaded and not found["lacked_memory"]:
            self._look_into_failure(found["status"])

    def _verdict(self) -> dict[str, Any]:
        self._link.step("loading the problem")
        problem, tensors = self._task.problem, Tensors.on(self._device, self._options.seed)
        if isinstance(problem, DefinedProblem):
            self._pairing = DefinitionPairing(problem, tensors.using("torch"), self._options)
        else:
            self._pairing = ModulePairing(problem, tensors.using("torch"), self._options)
        self._own, baselines = OwnGlobals(self._pairing.module), OwnGlobals(self._pairing.module)
        names = self._pairing.workloads
        found: list[dict[str, Any]] = [{"workload": name} for name in names]
        for position, own in enumerate(found):
            self._link.report(**own)
            self._prepare(position)
            self._turns.to_check()
            self._load_candidate()
            checked = self._check(self._options.precision)
            own |= figures.of_check(checked) | {"allclose": self._is_allclose()}
            self._require_untouched_reference()
            self._note_coverage(checked)
        for position, own in enumerate(found if self._options.is_timed else ()):
            self._turns.to_time()
            self._link.report(workload=own["workload"])
            self._prepare(position)
            own |= self._race(baselines)
            self._require_untouched_reference()
        listed = {"workload": None, "workloads": None if names == [None] else found}
        return {"status": statuses.OK, **figures.overall(found), **listed}

    def _prepare(self, workload: int) -> None:
        """Make that workload's inputs, and see what the reference gives for them."""
        self._link.step("the first run of the reference")
        if self._expected is not None and workload == self._workload:
            return
        self._workload, self._inputs, self._expected = workload, (), None
        gc.collect()
        self._inputs = self._pairing.inputs(workload)
        with self._turns.gauging():
            first = PlainResult.of(self._pairing.reference, self._inputs)
        if not first.tensors:
            raise CandidateUnjudged("the reference returns nothing; return its result")
        wavering = PlainResult.of(self._pairing.reference, self._inputs).distance(first)
        if wavering > max(_RANDOM, 2 * first.coarsest_eps):
            raise CandidateUnjudged(
                "the reference gives another result each time, so no check could fail; "
                "for a model with dropout, pass --inference"
            )
        self._leeway = max(_REORDERING, 2 * first.coarsest_eps, _WAVERINGS * wavering)
        self._expected, self._pairing.changes_state = first, first.has_changed_state

    def _load_candidate(self) -> None:
        if not self._has_started:
            self._has_started = True
            self._link.report(has_started=True)
            self._link.step("loading the candidate")
            with self._candidates_turn():
                self._pairing.load(self._task.candidate)
            self._is_loaded = True
            self._link.report(weights=self._pairing.weights)
            if unmatched := (self._pairing.weights or {}).get("unmatched"):
                cause = f"it has no weights of the name and shape of {', '.join(unmatched[:5])}"
                self._warnings[f"{cause}, so it has only the seed to get their values by"] = None

    def _check(self, held_to: str | None) -> Result:
        """Check the candidate, on its initial weights alone if it folds them when it is built."""
        try:
            return self._check_under_stress(held_to)
        except AccuracyError as error:
            if error.draw != str(trials.PARAMETERS):
                raise
            with self._candidates_turn():
                cause = self._pairing.why_no_other_weights(self._inputs, self._leeway)
            if not cause:
                raise
        self._stress = tuple(kind for kind in self._stress if kind != trials.PARAMETERS.kind)
        self._warnings[f"{cause}, so it was checked on the initial weights only"] = None
        return self._check_under_stress(held_to)

    def _check_under_stress(self, held_to: str | None) -> Result:
        self._link.step("the check")
        # It keeps its tensors to the end, so that the next ones cannot get their addresses.
        call = self._checking_call(self._inputs, held_to, self._stress)
        self._warnings |= dict.fromkeys(recording.doubts(call))
        result = self._untimed(call)
        try:
            self._untimed(self._checking_call(self._pairing.inputs(self._workload), held_to, ()))
        except AccuracyError as error:
            add_lines(error, _ON_OTHER_TENSORS)
            raise
        if cause := self._probed(shortcuts.why_unfinished):
            refusal = AccuracyError(cause)
            refusal.implementation = CANDIDATE
            raise refusal
        return result

    def _checking_call(
        self, inputs: tuple[Any, ...], held_to: str | None, stress: tuple[str, ...]
    ) -> Call:
        entrant = self._pairing.entrant(self._workload)
        checked = entrant.writing or entrant.returning
        checked.context = self._candidates_turn
        arguments = *inputs, *entrant.destinations
        call = self._call({CANDIDATE: checked}, arguments, **entrant.options, precision=held_to)
        if stress == call.stress(self._settings):
            return call
        return replace(call, options=replace(call.options, stress=stress))

    def _untimed(self, call: Call) -> Result:
        return core.bench(call, replace(self._settings, timed=False), self._origin)

    def _race(self, baselines: OwnGlobals) -> dict[str, Any]:
        """Give its figures. It is checked around timing too, but no longer under stress."""
        self._link.step("the race")
        entrant = self._pairing.entrant(self._workload)
        baseline = Implementation(self._pairing.reference)
        # The baseline takes turns in the same way, so that both find the caches alike.
        baseline.context, entrant.returning.context = baselines.in_force, self._candidates_turn
        race = {BASELINE: baseline, CANDIDATE: entrant.returning}
        options = entrant.options | {"precision": self._options.precision, "stress": False}
        result = core.bench(self._call(race, self._inputs, **options), self._settings, self._origin)
        for row in rows_of(result)[0]:
            whose = "the baseline: " * (row.record.implementation == BASELINE)
            self._warnings |= {whose + doubt: None for doubt in row.record.warnings}
        found = figures.of_race(result)
        if found["speedup"] > 1 and self._probed(shortcuts.remembers_results):
            cause = "it is much faster on values that it has just seen, as if it kept its results"
            self._warnings[f"{cause}, so its time is left out"] = None
            return {}
        return found

    def _probed(self, probe: Callable[[Any, tuple[Any, ...], Device], Any]) -> Any:
        crash_context.note_phase("a plain call")
        candidate = self._pairing.entrant(self._workload).returning
        with self._candidates_turn():
            return probe(candidate.prepared(*self._inputs), self._inputs, self._device)

    def _call(
        self, race: dict[str, Implementation], arguments: tuple[Any, ...], **options: Any
    ) -> Call:
        assert self._expected is not None
        options["allow_nonfinite"] = self._expected.masks_with_infinity
        given = {key: value for key, value in options.items() if value is not None}
        return Call.parse(
            race, arguments, given | {"reference": self._pairing.reference}, self._device
        )

    @property
    def _origin(self) -> Origin:
        name = self._task.problem.name
        return Origin(name, name, name)

    @contextmanager
    def _candidates_turn(self) -> Iterator[None]:
        try:
            with self._own.in_force():
                yield
        except BaseException as error:
            self._raised = error
            raise

    def _is_allclose(self) -> bool:
        assert self._expected is not None
        result: PlainResult = self._probed(lambda fn, inputs, _: PlainResult.of(fn, inputs))
        return result.is_allclose(self._expected)

    def _require_untouched_reference(self) -> None:
        """Give no verdict if the reference's result has changed, as by a replaced operator."""
        assert self._expected is not None
        crash_context.note_phase("the last run of the reference")
        now = PlainResult.of(self._pairing.reference, self._inputs)
        if now.distance(self._expected) > self._leeway:
            raise CandidateUnjudged(
                "the reference gives another result since the candidate has run, so the candidate "
                "has changed something that they share; leave PyTorch's operators as they are"
            )

    def _note_coverage(self, checked: Result) -> None:
        self._warnings |= dict.fromkeys(doubts_of(checked))
        if stress := checked.stress:
            self._link.report(stress=stress["tried"])
            for draw, cause in zip(stress["skipped_draws"], stress["causes"], strict=True):
                self._warnings[f"the stress draw {draw} was skipped: {cause}"] = None

    def _remarks(self) -> dict[str, Any]:
        changed = list(self._own.changed) if self._has_started else []
        return {"settings": changed, "warnings": list(self._warnings)}

    def _failure(self, error: BaseException) -> dict[str, Any]:
        has_faulted = self._device.fault() is not None
        lacks_memory = is_out_of_memory(error) or isinstance(error, DeviceError)
        may_lack_memory = lacks_memory or self._turns.is_nearly_full
        found: dict[str, Any] = {"lacked_memory": may_lack_memory and self._turns.is_shared}
        if self._has_started:
            return found | failures.fields(error, error is self._raised, has_faulted)
        cause = f"the problem {self._task.problem.name} cannot be used: {failures.in_full(error)}"
        if lacks_memory:
            cause += f"\nit is too large for {self._device.name}; make its sizes smaller"
        ends_run = self._task.is_only_problem
        return found | {"status": statuses.UNJUDGED, "cause": cause, "ends_run": ends_run}

    def _look_into_failure(self, status: str) -> None:
        """Add what `allclose` says, and the finest precision at which every check passes."""
        if status == CRASHED:
            return
        self._turns.to_check()
        self._link.step("a plain call")
        try:
            is_allclose = self._is_allclose()
        except Exception:  # noqa: BLE001 - any harness would refuse it
            is_allclose = False
        self._link.report(allclose=is_allclose)
        if status == statuses.WRONG:
            with suppress(Exception):
                found = next((n for n in self._lower_precisions() if self._passes_at(n)), None)
                self._link.report(passing_precision=found)

    def _lower_precisions(self) -> list[str]:
        assert self._expected is not None
        held_to, own_eps = self._options.precision, self._expected.coarsest_eps
        names = _LOWER_PRECISIONS
        later = names[names.index(held_to) + 1 :] if held_to in names else names
        return [name for name in later if precision.intended(name).eps >= own_eps]

    def _passes_at(self, held_to: str) -> bool:
        others = (at for at in range(len(self._pairing.workloads)) if at != self._workload)
        try:
            for position in [self._workload, *others]:
                self._prepare(position)
                self._turns.to_check()
                self._check(held_to)
                self._require_untouched_reference()
        except AccuracyError:
            return False
        return True
