"""Keeping the meaning of `torch.finfo(x.dtype)` in a reference whose tensors are widened."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import torch

_FINFO = torch.finfo


class Finfo:
    """Each place in the code gets the dtype that it asks about when nothing is widened."""

    def __init__(self) -> None:
        self._dtypes: dict[object, Any] = {}
        self.has_guessed = False
        """Whether a place has asked that `learning` has not yet been run for."""

    def answering(self) -> AbstractContextManager[None]:
        return self._asked(learns=False)

    def learning(self) -> AbstractContextManager[None]:
        """Around a run on the tensors as they are."""
        self.has_guessed = False
        return self._asked(learns=True)

    @contextmanager
    def _asked(self, learns: bool) -> Iterator[None]:
        def finfo(place: object, dtype: Any = None) -> Any:
            if learns or place not in self._dtypes:
                self._dtypes[place] = dtype or torch.get_default_dtype()
                self.has_guessed |= not learns
            return _FINFO(self._dtypes[place])

        def looked_up(_: object) -> Any:
            """PyTorch's own modules get the real one, which they may keep and compare with."""
            caller = sys._getframe(1)
            is_torchs = caller.f_globals.get("__name__", "").partition(".")[0] == "torch"
            return _FINFO if is_torchs else partial(finfo, (caller.f_code, caller.f_lasti))

        kind = type(torch)
        torch.__class__ = type("module", (kind,), {"finfo": property(looked_up)})
        try:
            yield
        finally:
            torch.__class__ = kind
