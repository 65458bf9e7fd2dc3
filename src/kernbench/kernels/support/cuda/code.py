"""A kernel's tuned CUDA code, which checks and plans a call once and then only repeats it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from kernbench.kernels.support import arrays, guard
from kernbench.kernels.support.checks import ShapeRule, check_call
from kernbench.kernels.support.cuda.plans import Plans
from kernbench.kernels.support.cuda.source import Launches
from kernbench.kernels.support.guard import Function
from kernbench.kernels.support.libraries import cupy

Fill = Callable[..., Launches | None]
"""Fills `into` and checks nothing. It returns its launches, if they were all that it did."""


@dataclass(eq=False)
class CudaCode:
    """Runs `fill` where `guard.can_take` and `when` allow it, and otherwise `general`."""

    fill: Fill
    rule: ShapeRule
    general: Function
    dtypes: Sequence[str]
    when: Callable[..., bool] | None
    in_place: bool
    plans: Plans

    def run(self, /, *args: Any, into: Any = None, **kwargs: Any) -> Any:
        results = self.plans.repeat(args, kwargs, into)
        return self._first_call(args, kwargs, into) if results is None else results

    def _first_call(self, args: tuple[Any, ...], kwargs: dict[str, Any], into: Any) -> Any:
        shapes = check_call(self.rule, args, kwargs, into)
        if not (
            guard.can_take(cupy, args, kwargs, into, self.dtypes, self.in_place)
            and (self.when is None or self.when(*args, **kwargs))
        ):
            return guard.declined(self.rule, self.general, *args, into=into, **kwargs)
        first = arrays.operands(args, kwargs)[0]
        with first.device:
            results = guard.allocate(cupy, shapes, first.dtype) if into is None else into
            # Views, so that a launch shows which argument it took where one array is given twice.
            inputs = [arg.view() if isinstance(arg, cupy.ndarray) else arg for arg in args]
            outputs = tuple(output.view() for output in arrays.buffers(results))
            launches = self.fill(*inputs, into=outputs if outputs[1:] else outputs[0], **kwargs)
        if launches:
            self.plans.add(args, kwargs, into, launches, [*inputs, *outputs])
        return results


def on_cuda(
    rule: ShapeRule,
    general: Function,
    *,
    dtypes: Sequence[str] = arrays.FLOAT32_AND_HALVES,
    when: Callable[..., bool] | None = None,
    in_place: bool = False,
) -> Callable[[Fill], CudaCode]:
    return lambda fill: CudaCode(fill, rule, general, dtypes, when, in_place, Plans(in_place))
