"""Putting one implementation through each stress draw."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from kernbench.accuracy import limits
from kernbench.accuracy.checker import Checker
from kernbench.accuracy.oracles import OracleCache
from kernbench.accuracy.stress import layouts, parameters, values
from kernbench.accuracy.verdict import Unjudgeable, Wrong
from kernbench.arrays import modules
from kernbench.call.call import Call
from kernbench.errors import AccuracyError, add_lines, first_line
from kernbench.tensors.draws import DerivationRefused
from kernbench.tensors.variations import Stress

_PARAMETERS = Stress("parameters", "moved off their initial values")


@dataclass(frozen=True)
class Trial:
    draw: Stress
    attempt: Callable[[Checker], object]
    """Raises if the implementation is wrong, or `Unjudgeable` if the draw has to be skipped."""

    def run(self, checker: Checker, kinds: tuple[str, ...]) -> None:
        try:
            with _quietly():
                self.attempt(checker)
            checker.stressed[self.draw] = None
        except Unjudgeable as error:
            checker.stressed[self.draw] = str(error).partition("; ")[0]
        except Exception as error:
            others = [kind for kind in kinds if kind != self.draw.kind]
            add_lines(
                error,
                f"on the stress draw {self.draw}",
                f"to repeat it alone, pass stress=[{self.draw.kind!r}]; "
                f"if such inputs cannot occur, pass stress={others or False}",
            )
            if isinstance(error, AccuracyError):
                error.draw = str(self.draw)
            raise


def trials(call: Call, oracles: OracleCache, kinds: tuple[str, ...]) -> Iterator[Trial]:
    """Each oracle serves every implementation, and is then dropped to free its memory."""
    for draw in values.draws(call.arguments):
        if draw.kind in kinds and oracles.can_judge(draw.kind):
            yield Trial(draw, partial(_on_values, call, draw))
            oracles.forget(draw)
    functions = [each.fn for each in call.implementations.values()]
    has_parameters = oracles.reference and any(
        map(parameters.named, [oracles.reference.fn, *functions])
    )
    if "parameters" in kinds and has_parameters:
        yield Trial(_PARAMETERS, partial(_on_parameters, call, oracles))
    for rearranged in layouts.draws(call) if "layout" in kinds else ():
        yield Trial(Stress("layout", rearranged.words), partial(_on_layout, call, rearranged))


def summary(checker: Checker, kinds: tuple[str, ...]) -> dict[str, list[str]]:
    """A kind is skipped if none of its draws could be judged, or if it has none for this call."""
    tried = {draw.kind for draw, cause in checker.stressed.items() if cause is None}
    skipped = {str(d): cause for d, cause in checker.stressed.items() if cause}
    return {
        "tried": [kind for kind in kinds if kind in tried],
        "skipped": [kind for kind in kinds if kind not in tried],
        "skipped_draws": list(skipped),
        "causes": list(skipped.values()),
    }


def require_enough_judged(checker: Checker) -> None:
    """Refuse a pass that rests on draws of which most could not be judged."""
    causes = {draw: cause for draw, cause in checker.stressed.items() if draw.variation}
    skipped = {draw: cause for draw, cause in causes.items() if cause}
    if len(skipped) > limits.SKIPPED_SHARE * len(causes):
        kinds = list(dict.fromkeys(draw.kind for draw in causes if draw not in skipped))
        lines = [
            f"{len(skipped)} of {len(causes)} stress draws could not be judged",
            *(f"{draw}: {cause}" for draw, cause in skipped.items()),
            "write the reference so that it takes such values, or give the inputs bounds; "
            f"if such inputs cannot occur, pass stress={kinds or False}",
        ]
        raise checker.refuse(Wrong("\n  ".join(lines)), 0)


def doubts(summary: Mapping[str, list[str]] | None) -> list[str]:
    if summary is None or summary["tried"]:
        return []
    return ["no stress draw could be tried; draw the inputs with tensors.normal or the like"]


def _on_values(call: Call, draw: Stress, checker: Checker) -> None:
    try:
        call.arguments.load(draw)
    except DerivationRefused as error:
        call.arguments.restore()
        raise Unjudgeable(str(error)) from None
    checker.check(draw)


def _on_layout(call: Call, rearranged: layouts.Rearranged, checker: Checker) -> None:
    call.arguments.load(0)
    with checker.on_other_arrays(rearranged.array_of) as binding:
        binding.surrounding = partial(rearranged.guard, call)
        try:
            checker.check(0)
        except Exception as error:
            # Refusing a layout is as good as handling it.
            if error is not binding.raised or call.device.fault():
                raise
            binding.raised = None
            raise Unjudgeable(f"the kernel refused it: {first_line(error)}") from None
        try:
            rearranged.require_untouched_gaps()
        except Wrong as wrong:
            raise checker.refuse(wrong, 0) from None


def _on_parameters(call: Call, oracles: OracleCache, checker: Checker) -> None:
    kernel, reference = checker.binding.implementation.fn, call.reference_function
    if (tensors := parameters.paired(kernel, reference)) is None:
        raise Unjudgeable("it has no parameters that match the reference's by name")
    has_function = modules.behind(kernel) is None or modules.behind(reference) is None
    may_have_copies = has_function and not all(parameters.is_initial(t) for _, t in tensors)
    call.arguments.load(0)
    answer = oracles.answer() if modules.behind(reference) is None else None
    with ExitStack() as stack:
        stack.callback(oracles.forget, _PARAMETERS)
        stack.enter_context(parameters.moved(tensors))
        # Prepared anew, since preparing may fold them.
        stack.enter_context(checker.on_other_arrays(lambda slot: slot.array))
        try:
            checker.check(_PARAMETERS)
        except AccuracyError:
            if answer is not None:
                is_unmoved = oracles.answer() == answer
            else:
                is_unmoved = may_have_copies and checker.gave_the_same_as(0)
            # A function may hold copies of a module's parameters, which cannot be reached.
            if not is_unmoved:
                raise
            raise Unjudgeable("a function seems to hold copies of the parameters") from None


@contextmanager
def _quietly() -> Iterator[None]:
    """Overflow is expected here; and compiling for another layout would change later times."""
    with ExitStack() as stack:
        stack.enter_context(np.errstate(all="ignore"))
        stack.enter_context(warnings.catch_warnings(action="ignore", category=RuntimeWarning))
        if "torch._dynamo" in sys.modules:
            stack.enter_context(sys.modules["torch"].compiler.set_stance("eager_on_recompile"))
        yield
