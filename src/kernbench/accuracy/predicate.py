"""`check=`: judging an answer that has no single reference by a function of the user's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from kernbench.accuracy.structure import require_result
from kernbench.accuracy.verdict import CheckVerdict, Wrong
from kernbench.arrays import dtypes, frameworks, outputs, signatures, tree
from kernbench.arrays.dtypes import Host
from kernbench.call.call import Call
from kernbench.errors import UsageError, first_line, is_out_of_memory
from kernbench.tensors import markers

# A narrower marker is too likely to be an honest result.
_NARROWEST_MARKER = 4


class PredicateOracle:
    def __init__(self, fn: Callable[..., Any], call: Call) -> None:
        self._fn, self._arguments, self._location = fn, call.arguments, call.device.location
        # Beside a reference, that one judges what is not finite and what is not written.
        self._is_alone = call.options.reference is None
        self._allows_nonfinite = call.options.allow_nonfinite
        self._shapes: list[tuple[int, ...] | None] = []

    def shapes(self) -> list[tuple[int, ...] | None]:
        return self._shapes

    def judge(self, returned: Any) -> CheckVerdict:
        require_result(returned)
        output = tree.rebuild(returned, _host_copy)
        arrays = [each for each in outputs.split(output) if isinstance(each, np.ndarray)]
        self._shapes = [array.shape for array in arrays]
        for index, array in enumerate(arrays if self._is_alone else ()):
            self._require_written(index, array)
        try:
            verdict = self._ask(returned, output)
        except Exception as error:
            is_ours = isinstance(error, UsageError) or is_out_of_memory(error)
            if is_ours and not isinstance(error, AssertionError):
                raise
            said = str(error).strip() or type(error).__name__
            if not isinstance(error, AssertionError):
                said = f"{type(error).__name__}: {first_line(error)}"
            raise Wrong(f"check= refused its output: {said}") from None
        if verdict is not None and not np.all(frameworks.to_host(verdict)):
            raise Wrong("check= refused its output: it returned False")
        return CheckVerdict(grounds={"check="})

    def _ask(self, returned: Any, on_host: Any) -> Any:
        """With NumPy's arrays, or with the arguments' own kind if it cannot use those."""
        args, kwargs = self._inputs(_host_copy)
        own = [slot.framework for slot in self._arguments.inputs if slot.framework.name != "numpy"]
        try:
            return self._fn(on_host, *args, **kwargs)
        except (TypeError, AttributeError):
            if not own:
                raise

        def own_copy(leaf: Any) -> Any:
            is_array = frameworks.of(leaf) is not None
            return (
                frameworks.clone(frameworks.convert(leaf, own[0], self._location))
                if is_array
                else leaf
            )

        args, kwargs = self._inputs(own_copy)
        return self._fn(tree.rebuild(returned, own_copy), *args, **kwargs)

    def _inputs(self, copy: Callable[[Any], Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional inputs, and those keywords that the function names."""
        arguments, accepted = self._arguments, signatures.parameters(self._fn)
        copies = {slot: copy(arguments.values(slot)) for slot in arguments.inputs}
        args, kwargs = arguments.call_on(lambda *a, **k: (a, k), copies)
        if accepted is None:
            return args, {}
        if not any(p.kind is p.VAR_KEYWORD for p in accepted):
            kwargs = {p.name: kwargs[p.name] for p in accepted if p.name in kwargs}
        takes_any = any(p.kind is p.VAR_POSITIONAL for p in accepted)
        if not takes_any and len(signatures.positional_names(self._fn)) < 1 + len(args):
            raise UsageError(
                f"check= is called with the output and {len(args)} input(s), but takes fewer; "
                "write it as lambda output, *inputs: ..."
            )
        return args, kwargs

    def _require_written(self, index: int, array: Host) -> None:
        inexact, unwritten = dtypes.is_inexact(array.dtype), np.zeros(array.shape, bool)
        for turn in range(3) if array.itemsize >= _NARROWEST_MARKER or inexact else ():
            unwritten |= array.itemsize > 1 and array == markers.poison(array.dtype, turn)
        if inexact and not self._allows_nonfinite:
            unwritten |= ~np.isfinite(array)
        if count := int(unwritten.sum()):
            raise Wrong(
                f"{count:,} of {array.size:,} elements of its output were never written, or are "
                "inf or NaN; if those are meant, pass allow_nonfinite=True",
                output=index,
                wrong_count=count,
            )


def _host_copy(leaf: Any) -> Any:
    return frameworks.to_host(leaf).copy() if frameworks.of(leaf) else leaf
