"""Making the oracle for each draw of a call."""

from __future__ import annotations

import warnings
from contextlib import suppress
from typing import Any

from kernbench.accuracy.expectation import Expectation
from kernbench.accuracy.gradients.differences import DifferencesOracle
from kernbench.accuracy.predicate import PredicateOracle
from kernbench.accuracy.references import choice
from kernbench.accuracy.references.base import Reference, ReferenceRaised
from kernbench.accuracy.references.canonical import CanonicalOracle
from kernbench.accuracy.references.numpy_reference import NumpyReference, ReturnedJaxArrays
from kernbench.accuracy.slicing.fallback import WholeOrSliced
from kernbench.accuracy.verdict import CheckVerdict, Oracle, Shape, Unjudgeable, Wrong
from kernbench.arrays import compute
from kernbench.call.call import Call
from kernbench.errors import DOMAIN_ERRORS, UsageError
from kernbench.tensors.variations import Draw, Stress


class OracleCache:
    """Makes each once, however many implementations there are and however often they are run."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.reference: Reference | None = None
        """The form of the reference that has run."""
        self._made: dict[Draw, Oracle] = {}
        self._usual_peaks: dict[str, float] = {}

    def of(self, draw: Draw) -> Oracle:
        """That draw must be loaded."""
        if draw not in self._made:
            options, made = self.call.options, []
            if options.reference is not None:
                made.append(self._by_reference(draw))
            if options.check is not None:
                made.append(PredicateOracle(options.check, self.call))
            self._made[draw] = _Several(made, shares_result=True)
        return self._made[draw]

    def forget(self, draw: Draw) -> None:
        self._made.pop(draw, None)

    def forget_all(self) -> None:
        self._made.clear()

    def can_judge(self, kind: str) -> bool:
        """Whether there is an oracle for that kind of stress draw."""
        if self.call.differentiation and isinstance(self.reference, NumpyReference):
            return kind not in ("flat", "nonfinite")  # Differences cannot be taken at such values.
        return kind != "nonfinite" or self.reference is not None

    def answer(self) -> object:
        """A fingerprint of what the reference gives now."""
        assert self.reference is not None
        return [compute.fingerprint(a) for a in self.reference.exact().arrays if a is not None]

    def other_reading(self, returned: Any) -> str:
        """A line for a refusal, if the reference would agree on another framework's arrays."""
        own = self.reference and self.reference.framework
        names = choice.candidates(self.call) if own else []
        # CuPy's methods mean what NumPy's do.
        for name in (n for n in names[1:] if names[0] == own and n != "cupy"):
            # Most functions simply do not run on those.
            refused = suppress(ReferenceRaised, ReturnedJaxArrays, UsageError, Wrong)
            with refused, warnings.catch_warnings(action="ignore"):
                self._oracle(choice.kind_of(self.call, name)(self.call), {}).judge(returned)
                return (
                    f"\n  the reference got {own} arrays, and would agree on {name} arrays: "
                    "methods such as var and transpose differ; if it is written for those, "
                    f"pass reference=kb.Implementation(fn, framework={name!r})"
                )
        return ""

    def _by_reference(self, draw: Draw) -> Oracle:
        if self.reference is None:
            self.reference, oracle = choice.first_that_runs(
                self.call, lambda each: (each, self._oracle(each, self._usual_peaks))
            )
            return oracle
        try:
            return self._oracle(self.reference, self._usual_peaks)
        except ReferenceRaised as error:
            raised = error.__cause__
            assert raised is not None
            if isinstance(draw, Stress) and isinstance(raised, DOMAIN_ERRORS):
                raise Unjudgeable(f"the reference raised {error}") from None
            raised.add_note("raised by the reference")
        raise raised

    def _oracle(self, forward: Reference, usual_peaks: dict[str, float]) -> Oracle:
        def expect(reference: Reference) -> Expectation:
            return Expectation(reference, usual_peaks)

        plan, made = self.call.differentiation, list[Oracle]()
        if plan is None or plan.with_outputs:
            oracle = WholeOrSliced(forward, expect)
            made.append(CanonicalOracle(oracle, forward.canonical) if forward.canonical else oracle)
        if plan and isinstance(forward, NumpyReference):
            made.append(DifferencesOracle(forward, usual_peaks))
        elif plan:
            made.append(WholeOrSliced(forward.backward(), expect))
        return _Several(made, shares_result=len(made) == 1)


class _Several:
    """A reference beside `check=`, which share a result; or the two halves of a full pass."""

    def __init__(self, oracles: list[Oracle], *, shares_result: bool) -> None:
        self._oracles, self._shares_result = oracles, shares_result

    def shapes(self) -> list[Shape | None]:
        return [shape for oracle in self._oracles for shape in oracle.shapes()]

    def judge(self, returned: Any) -> CheckVerdict:
        verdict = CheckVerdict()
        for at, oracle in enumerate(self._oracles):
            verdict.add(oracle.judge(returned if self._shares_result else returned[at]))
        return verdict
