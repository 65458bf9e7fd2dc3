"""Putting one implementation through each stress draw."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from kernbench.accuracy.checker import Checker
from kernbench.accuracy.judges import Judges
from kernbench.accuracy.stress import layouts, parameters, values
from kernbench.accuracy.verdict import Unjudgeable, Wrong
from kernbench.arrays import modules
from kernbench.call.call import Call
from kernbench.errors import AccuracyError, add_lines
from kernbench.tensors.variations import Stress

_PARAMETERS = Stress("parameters", "moved off their initial values")


@dataclass(frozen=True)
class Trial:
    draw: Stress
    attempt: Callable[[Checker], bool]
    """Raises if the implementation is wrong, and gives False if the draw had to be skipped."""

    def run(self, checker: Checker, kinds: tuple[str, ...]) -> None:
        try:
            with _quietly():
                was_judged = self.attempt(checker)
        except Unjudgeable:
            was_judged = False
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
        checker.stressed[self.draw] = was_judged


def trials(call: Call, judges: Judges, kinds: tuple[str, ...]) -> Iterator[Trial]:
    """Each judge serves every implementation, and is then dropped to free its memory."""
    for draw in values.draws(call.arguments):
        if draw.kind in kinds:
            yield Trial(draw, partial(_on_values, call, draw))
            judges.forget(draw)
    if "parameters" in kinds and call.options.reference is not None:
        yield Trial(_PARAMETERS, partial(_on_parameters, call, judges))
    for rearranged in layouts.draws(call) if "layout" in kinds else ():
        yield Trial(Stress("layout", rearranged.words), partial(_on_layout, call, rearranged))


def summary(checker: Checker, kinds: tuple[str, ...]) -> dict[str, list[str]]:
    """A kind is skipped if none of its draws could be judged, or if it has none for this call."""
    tried = {draw.kind for draw, was_judged in checker.stressed.items() if was_judged}
    return {
        "tried": [kind for kind in kinds if kind in tried],
        "skipped": [kind for kind in kinds if kind not in tried],
        "skipped_draws": [
            str(draw)
            for draw, judged in checker.stressed.items()
            if not judged and draw is not _PARAMETERS
        ],
    }


def doubts(summary: Mapping[str, list[str]] | None) -> list[str]:
    if summary is None or summary["tried"]:
        return []
    return ["no stress draw could be tried; draw the inputs with tensors.normal or the like"]


def _on_values(call: Call, draw: Stress, checker: Checker) -> bool:
    try:
        call.arguments.load(draw)
    except Exception:  # noqa: BLE001 - a function given to tensors.derive need not take such values
        call.arguments.restore()
        return False
    return not checker.check(draw).vacuous


def _on_layout(call: Call, rearranged: layouts.Rearranged, checker: Checker) -> bool:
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
            return False
        try:
            rearranged.require_untouched_gaps()
        except Wrong as wrong:
            raise checker.refuse(wrong, 0) from None
    return True


def _on_parameters(call: Call, judges: Judges, checker: Checker) -> bool:
    kernel, reference = checker.binding.implementation.fn, call.reference_function
    if (tensors := parameters.paired(kernel, reference)) is None:
        return False
    has_function = modules.behind(kernel) is None or modules.behind(reference) is None
    may_have_copies = has_function and not all(parameters.is_initial(t) for _, t in tensors)
    call.arguments.load(0)
    answer = judges.answer() if modules.behind(reference) is None else None
    with ExitStack() as stack:
        stack.callback(judges.forget, _PARAMETERS)
        stack.enter_context(parameters.moved(tensors))
        # Prepared anew, since preparing may fold them.
        stack.enter_context(checker.on_other_arrays(lambda slot: slot.array))
        try:
            return not checker.check(_PARAMETERS).vacuous
        except AccuracyError:
            if answer is not None:
                is_unmoved = judges.answer() == answer
            else:
                is_unmoved = may_have_copies and checker.gave_the_same_as(0)
            # A function may hold copies of a module's parameters, which cannot be reached.
            if not is_unmoved:
                raise
    return False


@contextmanager
def _quietly() -> Iterator[None]:
    """Overflow is expected here; and compiling for another layout would change later times."""
    with ExitStack() as stack:
        stack.enter_context(np.errstate(all="ignore"))
        stack.enter_context(warnings.catch_warnings(action="ignore", category=RuntimeWarning))
        if "torch._dynamo" in sys.modules:
            stack.enter_context(sys.modules["torch"].compiler.set_stance("eager_on_recompile"))
        yield
