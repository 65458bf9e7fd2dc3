"""The objects behind the `kernbench` and `kerncheck` fixtures."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from kernbench.call.call import Call
from kernbench.engine import core
from kernbench.engine.origin import Origin
from kernbench.engine.result import Result
from kernbench.errors import AccuracyError, UsageError
from kernbench.plugin import codspeed
from kernbench.plugin.running_test import RunningTest
from kernbench.plugin.session import Session
from kernbench.regression import judge
from kernbench.results.row import Row
from kernbench.suite import case as cases


class _Caller:
    def __init__(self, session: Session, test: RunningTest) -> None:
        self._session, self._test = session, test

    def __getattr__(self, name: str) -> Any:
        """Inside a test the fixture hides the package, so it stands in for it."""
        package = import_module("kernbench")
        if name not in package.__all__:
            raise AttributeError(f"neither this fixture nor the kernbench package has {name!r}")
        return getattr(package, name)

    @property
    def model_dir(self) -> Path | None:
        """The folder given as --kernbench-model-dir."""
        return self._session.selection.choices.model_dir

    @contextmanager
    def _calling(
        self, kernel: Any, args: tuple[Any, ...], options: dict[str, Any]
    ) -> Iterator[tuple[Call, Origin]]:
        call = Call.parse(kernel, args, options, self._test.device)
        if call.options.is_checked:
            stresses = bool(call.stress(self._session.settings))
            self._test.was_stressed = self._test.was_stressed or stresses
        try:
            yield call, self._test.origin(call, self._session.selection.choices.sizes)
        except AccuracyError as error:
            self._session.say_how_to_reproduce(error, self._test)
            raise


class KernCheck(_Caller):
    def __call__(self, kernel: Any, /, *args: Any, **options: Any) -> Result:
        """Check `kernel(*args)` against `reference=`. Takes the options that `kernbench` takes."""
        with self._calling(kernel, args, options) as (call, origin):
            return core.check(call, self._session.settings, origin)

    def grad(
        self, backward: Any, /, *args: Any, dout: Any = None, wrt: Any = None, **options: Any
    ) -> Result:
        """Check `backward(*args)` against the gradients of the forward `reference=`.

        `dout` names the arguments that are the gradients of the forward outputs; the reference
        does not get them. Default: the trailing arrays that it has no parameter for, else ones.
        `wrt` names the inputs whose gradients the kernel gives. Default: every other float input
        that is not a constant, and then the parameters that a reference module trains.
        """
        with self._calling(backward, args, options) as (call, origin):
            if not call.options.is_checked:
                raise UsageError("kerncheck.grad needs the forward function; pass it as reference=")
            return core.check(call.of_backward_kernel(dout, wrt), self._session.settings, origin)


class KernBench(_Caller):
    def __init__(self, session: Session, test: RunningTest, benchmark: Any) -> None:
        super().__init__(session, test)
        self._benchmark = benchmark
        self._seen: set[str] = set()

    def __call__(self, kernel: Any, /, *args: Any, **options: Any) -> Result:
        """Check `kernel(*args)` against `reference=`, time it, and add its rows to the run."""
        return self._bench(kernel, args, options, lambda call: call)

    def grad(
        self, backward: Any, /, *args: Any, dout: Any = None, wrt: Any = None, **options: Any
    ) -> Result:
        """Check a backward kernel as `kerncheck.grad` does, and time it."""
        return self._bench(backward, args, options, lambda call: call.of_backward_kernel(dout, wrt))

    def _bench(
        self,
        kernel: Any,
        args: tuple[Any, ...],
        options: dict[str, Any],
        meant: Callable[[Call], Call],
    ) -> Result:
        session, test = self._session, self._test
        from_suite = cases.gate_options(test.case) if test.case else {}
        settings, stand_in = session.settings, session.stand_in
        if is_foreign := codspeed.provides(self._benchmark):
            stand_in = partial(codspeed.time, test.item, self._benchmark)
        else:
            settings = session.bridge.settings_for(self._benchmark, settings)
        with self._calling(kernel, args, from_suite | options) as (call, origin):
            test.claim(core.row_names(call, origin))
            result = core.bench(meant(call), settings, origin, self._is_suspect, stand_in)
        if settings.timed and not is_foreign:
            session.bridge.add(test.item, self._benchmark, result)
        return result

    def _is_suspect(self, row: Row) -> bool:
        gate = self._session.gate
        if gate is None:
            return bool(judge.over_budget(row))
        # A lucky time would make the next baseline too fast, so it is tried once more too.
        is_lucky = row.name not in self._seen and gate.is_faster(row)
        self._seen.add(row.name)
        return is_lucky or bool(gate.slower(row))
