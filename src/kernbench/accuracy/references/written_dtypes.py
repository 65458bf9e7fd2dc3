"""The dtypes that a reference meets as it is written, for the steps whose meaning depends on them.

`finfo(x.dtype)` is such a step: in float64 it would give another epsilon, or another mask.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np

from kernbench.support import overriding

_MODULES = ("numpy", "ml_dtypes", "cupy", "torch", "jax.numpy")


class NotYetLearned(BaseException):
    """The reference must first run as it is written. The reference itself must not catch this."""


class WrittenDtypes:
    def __init__(self, fn: Callable[..., Any]) -> None:
        self._fn = fn
        self._known: dict[tuple[object, int], list[Any]] | None = None
        self._visits: Counter[object] = Counter()
        self.is_learning = False

    def at(self, place: object, dtypes: list[Any]) -> list[Any]:
        """What these dtypes are on this visit to a place, when nothing is widened."""
        visit = place, self._visits[place]
        self._visits[place] += 1
        if self._known is None:
            if any(map(_may_be_widened, dtypes)):
                raise NotYetLearned
            return dtypes
        if self.is_learning:
            self._known[visit] = dtypes
        return self._known.get(visit) or self._known.get((place, 0), dtypes)

    @contextmanager
    def learning(self) -> Iterator[None]:
        """Around a run on the inputs as they are."""
        self._known, self.is_learning = {}, True
        try:
            with self.answering():
                yield
        except BaseException:
            self._known = None
            raise
        finally:
            self.is_learning = False

    def answering(self) -> AbstractContextManager[Any]:
        """Around any run: `finfo` answers for the dtypes as they are written."""
        self._visits.clear()
        stack = ExitStack()
        for module in filter(None, map(sys.modules.get, _MODULES)):
            finfo = partial(self._finfo, vars(module)["finfo"])
            stack.enter_context(overriding.for_users(module, {"finfo": finfo}, self._fn))
        return stack

    def _finfo(self, real: Any, *given: Any, **named: Any) -> Any:
        caller = sys._getframe(1)
        asked = self.at((caller.f_code, caller.f_lasti), [*given, *named.values()])
        is_extension = any(isinstance(each, np.dtype) and each.kind == "V" for each in asked)
        return (vars(sys.modules["ml_dtypes"])["finfo"] if is_extension else real)(*asked)


def _may_be_widened(dtype: Any) -> bool:
    name = getattr(dtype, "__name__", None) or str(getattr(dtype, "dtype", dtype))
    return name.endswith(("float64", "complex128"))
